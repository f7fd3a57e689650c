"""Migrates graphs that hold the first names of Tenon's ops, as Python loads them."""

from typing import Any

from tensorflow.core.framework import graph_pb2
from tensorflow.python.framework import importer
from tensorflow.python.saved_model import loader_impl

from tensorflow_tenon._ops import migration
from tensorflow_tenon.hooks._patching import replaces


def install() -> None:
    parse, import_graph = loader_impl.parse_saved_model, importer._import_graph_def_internal

    @replaces(loader_impl, "parse_saved_model", exported=True)
    def parse_and_migrate(*arguments: Any, **keywords: Any) -> Any:
        model = parse(*arguments, **keywords)
        for meta_graph in model.meta_graphs:
            migration.migrate(meta_graph)
        return model

    @replaces(importer, "_import_graph_def_internal")
    def migrate_and_import(graph_def: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(graph_def, graph_pb2.GraphDef):
            graph_def = migration.migrated(graph_def, keywords.get("producer_op_list"))
        return import_graph(graph_def, *arguments, **keywords)
