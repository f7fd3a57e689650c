"""What `tenon doctor` checks. Internal.

The modules here only read files. Those in probes/ load TensorFlow or the subject, and run in
child processes that children.py starts.
"""
