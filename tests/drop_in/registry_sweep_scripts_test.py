"""Sweeps the ops that need a script: eagerly and in a session, with oneDNN off and on.

Each must give stock's result or type of error, and must have run on the device if it succeeded.
"""

import concurrent.futures
import functools
import platform
from typing import NamedTuple

from absl.testing import parameterized
from tensorflow.python.framework import op_def_registry

from tests.drop_in import comparison, op_families, op_forms, op_scripts, registry_sweep

# Stock has no way to run these, so its error is all that there is to compare.
ALWAYS_FAIL = {"CheckPinned", "ConstructionFails"}
# These leave no record in a trace, so only their results are compared.
UNTRACED = {
    # The executor does their work itself, or a pass replaces them before the graph runs.
    *(
        "Const",
        "HostConst",
        "NoOp",
        "ParallelConcat",
        "Placeholder",
        "_ArrayToList",
        "_ListToArray",
    ),
    # The placer puts an op with no inputs beside its reader, and a fed or fetched value on the CPU.
    *("ConstructionFails", "Fact", "ImmutableConst", "_Arg", "_Retval"),
    # They follow their communicator, which is on the CPU.
    *("CollectiveAllToAllV3", "CollectiveReduceV3"),
}


class Case(NamedTuple):
    family: str
    names: str
    types: dict
    form: str
    onednn: bool


def run_case(family, names, types, form):
    """Returns the result or the type of the error, and the error's message."""
    if family == "scripted":
        script = op_scripts.SCRIPTS[names]
    else:
        make = op_families.quantized if family == "quantized" else op_families.by_recipe
        script = functools.partial(make, names, types)
    try:
        return comparison.plain(op_forms.run(script, form)), ""
    except Exception as error:
        # A graph's error has a traceback first, and the reason after the node's name.
        reason = str(error).rpartition("Node: '")[2]
        return f"raised {type(error).__name__}", " ".join(reason.split())[:300] or "no message"


def scripts_of(family):
    """Returns pairs of names and type attributes. Releases differ in the ops that they have."""
    if family == "scripted":
        return [(n, {}) for n in op_scripts.SCRIPTS if all(map(op_def_registry.get, n.split()))]
    scripts, registered = [], registry_sweep.device_kernels()
    for name, heading in registry_sweep.read_table().items():
        if heading != family or not op_def_registry.get(name):
            continue
        if family == "quantized":
            choices = registry_sweep.choose_quantized_types(name)
        else:
            choices = registry_sweep.choose_types(registered[name])
        assert choices, f"no types suit {name}"
        scripts += [(name, types) for types in (choices[:1] if family == "deprecated" else choices)]
    return scripts


def forms_of(family, names):
    if family == "reference variable" or names in op_scripts.SESSION_ONLY or names == "NegTrain":
        return ["session"]
    return ["eager"] if names in op_scripts.EAGER_ONLY else op_forms.FORMS


def cases_of(family):
    for names, types in scripts_of(family):
        for form in forms_of(family, names):
            for onednn in False, True:
                yield Case(family, names, types, form, onednn)


def run_on_both(case):
    """Returns (result, message, trace) for stock, then Tenon. Raises if a process ends."""
    futures = {
        side: comparison.submit(side == "Tenon", run_case, *case[:4], onednn=case.onednn)
        for side in ("stock", "Tenon")
    }
    concurrent.futures.wait(futures.values(), timeout=300)
    for side, future in futures.items():
        if not future.done():
            raise TimeoutError(f"{case}: {side} hangs")
        assert not future.exception(), f"{side} crashed: {future.exception()!r}"
    return [(*result, trace) for result, trace in (future.result() for future in futures.values())]


def ran_on_device(name, trace):
    """oneDNN's rewrite and Tenon's fusion put a prefix before an op's name."""
    prefixes = "_Mkl", "_MklNative", "_Tenon"
    return any(map(trace.routes, [name, *(prefix + name.lstrip("_") for prefix in prefixes)]))


def check(case):
    """Asserts that Tenon does what stock does, and returns stock's error message, if any."""
    (expected, stock_error, _), (actual, error, trace) = run_on_both(case)
    if error or stock_error:
        assert error and stock_error and actual == expected, (
            f"Tenon: {f'{actual}: {error}' if error else 'succeeded'}; "
            f"stock: {f'{expected}: {stock_error}' if stock_error else 'succeeded'}"
        )
        return stock_error
    tuned = any(record.route == "tuned" for record in trace.ops)
    comparison.assert_same(actual, expected, exact=not (tuned or case.onednn))
    if case.form == "eager" and case.names in op_scripts.ON_CPU_RESOURCES:
        return None
    if case.names == "_FusedBatchNormEx" and trace.routes("_TenonFused") | trace.routes("Relu"):
        return None  # It ran as its parts; see placement/batch_norms.cc.
    missing = [n for n in case.names.split() if n not in UNTRACED and not ran_on_device(n, trace)]
    assert not missing, f"{missing} did not run on the device"
    return None


class ScriptsTest(parameterized.TestCase):
    @parameterized.parameters("reference variable", "quantized", "deprecated", "scripted")
    def test_ops_do_what_they_do_on_stock(self, family):
        failures, errors = [], {}
        for case in cases_of(family):
            try:
                errors.setdefault(case.names, []).append(check(case))
            except AssertionError as error:
                errors[case.names].append(None)
                failures.append(f"{case}: {' '.join(str(error).split())}")
        self.assertNotEmpty(errors)
        # Equal errors would hide a wrong script. Elsewhere than on x86, oneDNN has fewer kernels.
        if family != "deprecated" and platform.machine() == "x86_64":
            failures += [
                f"{names} never succeeds, even on stock: {messages[-1]}"
                for names, messages in errors.items()
                if all(messages) and names not in ALWAYS_FAIL
            ]
        self.assertFalse(failures, "\n" + "\n".join(failures))
