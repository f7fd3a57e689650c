"""The checks for a second copy of a library that TensorFlow has."""

import re
from collections.abc import Iterator

from tensorflow_tenon._doctor import elf, installed, symbols
from tensorflow_tenon._doctor.report import Finding
from tensorflow_tenon._doctor.subject import Subject

# Defined once in each copy of these libraries, and never inline.
_PROTOBUF_MARKS = [
    "_ZN6google8protobuf14DescriptorPool14generated_poolEv",
    "_ZN6google8protobuf8internal13OnShutdownRunEPFvPKvES3_",
]
_FRAMEWORK_MARK = "_ZN10tensorflow10OpRegistry6GlobalEv"
_OF_PROTOBUF = re.compile(r"_ZNK?6google8protobuf")
# A copy does not state its release. Of its symbols, TensorFlow 2.21 has 99.8% in zentf 2.21, which
# holds the same release, and 91% in zentf 2.20, which holds an earlier one.
_SHARE_IN_ONE_RELEASE = 0.99


def _is_tensorflows_protobuf(library: elf.Library) -> bool:
    """Whether it exports the very release that TensorFlow has, so that the layouts agree."""
    tensorflow = installed.tensorflow()
    if not tensorflow or installed.FRAMEWORK not in tensorflow.libraries:
        return False
    copy = set(filter(_OF_PROTOBUF.match, library.exported))
    own = set(filter(_OF_PROTOBUF.match, tensorflow.libraries[installed.FRAMEWORK].exported))
    return len(copy & own) > max(_SHARE_IN_ONE_RELEASE * len(copy), len(own) / 2)


def _shared_protobufs(subject: Subject) -> Iterator[str]:
    # A library of the C API alone gets its messages from TensorFlow as bytes. Kernels of the C++
    # API share live ones, whose defaults and descriptors must come from one copy.
    has_cxx_kernels = any("8OpKernel" in symbol for symbol in subject.library.undefined)
    for library in [subject.library, *subject.closure.found.values()]:
        if subject.provides(library):
            continue
        who = "it" if library is subject.library else f"its dependency {library.name}"
        yield from (f"{who} needs {n}" for n in library.needed if n.startswith("libprotobuf"))
        marks = [mark for mark in _PROTOBUF_MARKS if mark in library.defined]
        is_protobuf = library.soname.startswith("libprotobuf")
        if marks and not is_protobuf and (has_cxx_kernels or not _is_tensorflows_protobuf(library)):
            yield from (f"{who} exports {symbols.demangle(mark)}" for mark in marks)


def second_protobuf(subject: Subject) -> Iterator[Finding]:
    library = subject.library
    shared = list(_shared_protobufs(subject))
    # A hidden copy does no harm in a library that never touches TensorFlow's.
    mixes = any("6google8protobuf" in symbol for symbol in library.undefined)
    private = [
        f"it holds {symbols.demangle(mark)}"
        for mark in _PROTOBUF_MARKS
        if mixes and library.hides(mark)
    ]
    if shared and not subject.reaches_tensorflow:
        yield Finding(
            "second-protobuf",
            f"{subject.name} brings a second protobuf, which clashes with TensorFlow's if an op "
            "is linked to it or it is loaded with RTLD_GLOBAL",
            shared,
            "Link its protobuf statically, and hide it with -Wl,--exclude-libs,ALL.",
            "warning",
        )
    elif shared or private:
        # A Python module that exports a copy and registers nothing has the copy to itself.
        is_apart = subject.is_python_module and not subject.registers
        is_apart = is_apart and all(line.startswith("it exports") for line in shared)
        yield Finding(
            "second-protobuf",
            f"{subject.name} brings a second protobuf; a message that crosses to TensorFlow's "
            "corrupts memory",
            shared + private,
            f"Link no protobuf: {installed.FRAMEWORK} exports TensorFlow's.",
            "fault" if shared and not is_apart else "warning",
        )


def second_framework(subject: Subject) -> Iterator[Finding]:
    library = subject.library
    if subject.provides(library):
        return
    evidence = [f"it needs {n}" for n in library.needed if n.startswith("libtensorflow_framework-")]
    if library.soname.startswith("libtensorflow_framework"):
        evidence.append(f"its name for the loader is {library.soname}")
    elif _FRAMEWORK_MARK in library.defined or library.hides(_FRAMEWORK_MARK):
        evidence.append(f"it defines {symbols.demangle(_FRAMEWORK_MARK)}")
    if evidence:
        yield Finding(
            "bundled-framework",
            f"{subject.name} brings a second libtensorflow_framework, with registries of its own",
            evidence,
            f"Link the installed one, and give auditwheel `--exclude {installed.FRAMEWORK}`.",
        )
