"""Scripts for the ops that need state or particular inputs. See op_forms.py.

Each module has a table, SCRIPTS, from the names of the ops that a script proves to the script.
"""

from tests.drop_in.op_scripts import fused, graphs, numeric, resources, runtime, xla

ON_CPU_RESOURCES = resources.SCRIPTS
SESSION_ONLY = graphs.SCRIPTS
# Stock crashes when these run in a session.
EAGER_ONLY = {"CollectiveAllToAllV3 CollectiveReduceV3"}
SCRIPTS = {
    names: script
    for module in (fused, graphs, numeric, resources, runtime, xla)
    for names, script in module.SCRIPTS.items()
}
