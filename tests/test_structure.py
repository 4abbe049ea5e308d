"""The source keeps the shape that docs/architecture.md describes."""

import ast
import graphlib
import re

import pytest
from manual import ROOT

CRATES = sorted(ROOT.glob("crates/*/src"))
CORE = ROOT / "crates/surefoot/src"


def flatten(tree):
    """The paths in the tree of a `use`."""
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        items = [group[1] + item.strip() for item in group[2].split(",") if item.strip()]
        outer = tree[: group.start()], tree[group.end() :]
        tree = ",".join(items).join(outer)
    return [path.strip().split(" as ")[0].removesuffix("::self").split("::") for path in tree.split(",")]


def code(file):
    return re.sub(r"//.*", "", re.split(r"#\[cfg\(test\)\]\nmod tests \{|#\[test\]", file.read_text())[0])


def rust_imports(source):
    """For each file of a crate, the files that define what it names. A re-export alone is no dependency."""
    files = {
        tuple(part for part in file.relative_to(source).with_suffix("").parts if part not in ("mod", "lib")): file
        for file in source.rglob("*.rs")
        if file.name not in ("tests.rs", "main.rs")
    }

    def resolve(module, path):
        if path[0] not in ("crate", "super", "self") and (*module, path[0]) not in files:
            return None
        for name in path:
            if name in ("crate", "super", "self"):
                module = {"crate": (), "super": module[:-1], "self": module}[name]
            elif (*module, name) in files:
                module = (*module, name)
            else:
                uses = re.findall(r"^(?:pub\S* )?use ([^;]+);", code(files[module]), re.MULTILINE)
                exports = [other for tree in uses for other in flatten(tree) if other[-1] in (name, "*")]
                named = [other for other in exports if other[-1] == name]
                return resolve(module, named[0]) if named else files[module]
        return files[module]

    def imports(module, file):
        text = re.sub(r"^pub\S* use [^;]+;", "", code(file), flags=re.MULTILINE)
        paths = [path for tree in re.findall(r"^use ([^;]+);", text, re.MULTILINE) for path in flatten(tree)]
        body = re.sub(r"^use [^;]+;", "", text, flags=re.MULTILINE)
        paths += [path.split("::") for path in re.findall(r"\b(?:crate|super)(?:::\w+)+", body)]
        return {resolve(module, path) for path in paths} - {None, file}

    return {file: imports(module, file) for module, file in files.items()}


@pytest.mark.parametrize("source", CRATES, ids=lambda source: source.parent.name)
def test_rust_files_have_no_import_cycle(source):
    graph = rust_imports(source)
    assert any(graph.values())
    graphlib.TopologicalSorter(graph).prepare()


def test_python_modules_have_no_import_cycle():
    """Of the imports that run when a module is loaded."""
    graph = {}
    for file in (ROOT / "python").rglob("_*.py"):
        statements = [node for node in ast.parse(file.read_text()).body if isinstance(node, ast.ImportFrom)]
        names = {node.module for node in statements} | {f"{n.module}.{a.name}" for n in statements for a in n.names}
        graph[".".join(file.relative_to(ROOT / "python").with_suffix("").parts)] = names
    assert "surefoot._group" in graph["surefoot._worker_host"]
    graphlib.TopologicalSorter(graph).prepare()


def test_data_flows_one_way_and_no_part_reads_the_flat_settings():
    order = ["policy", "collect", "estimate", "update", "parts", "agent"]
    for file, imported in rust_imports(CORE).items():
        if (part := file.relative_to(CORE).parts[0]) in order:
            later = order[order.index(part) + 1 :]
            assert [other for other in imported if other.relative_to(CORE).parts[0] in later] == [], file
            assert part in ("parts", "agent") or not re.search(r"\bSettings\b", code(file)), file


def test_update_rules_know_nothing_of_threads():
    rules = [file for file in (CORE / "update").glob("*.rs") if "impl UpdateRule for" in file.read_text()]
    assert len(rules) >= 5
    assert [file.name for file in rules if re.search("Team|[Tt]hread", file.read_text())] == []
