"""What the doctor runs in child processes, where a crash or a hang is only a finding."""
