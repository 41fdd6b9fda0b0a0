"""Fails if the modules of a Rust crate import each other in a cycle.

Usage: import_cycles.py CRATE_DIRECTORY...

The children of one module (files and folders side by side) must form a directed acyclic graph, so that a reader can
start at those that depend on nothing. Anything below a folder counts as that folder. What a `mod.rs` or `lib.rs`
defines itself counts as one more child. Re-exports are followed to the module that defines the name. Tests are left
out.

This reads paths that start with `crate::`, `super::` or a child module's name. It does not resolve method calls.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# The segments of a Rust path from the crate's root.
RustPath = tuple[str, ...]

OWN_ITEMS = "(the items of mod.rs or lib.rs)"
COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|r(#+)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
TEST_ONLY_MODULE = re.compile(r"#\[cfg\(test\)\]\s*(?:pub(?:\(\w+\))? )?mod (\w+);")
INLINE_TESTS = re.compile(r"#\[cfg\(test\)\]\s*(?:pub(?:\(\w+\))? )?mod \w+ \{.*", re.DOTALL)
USE = re.compile(r"\b(pub(?:\([\w: ]+\))? )?use ([^;]+);")
INLINE_PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")


def expand(tree: str) -> Iterator[tuple[RustPath, str]]:
    """Gives each path of a `use` tree such as `a::{b, c::d as e}`, with the name that it is bound to."""
    prefixes: list[RustPath] = [()]
    for token in re.findall(r"[{}]|[\w:*]+(?: as \w+)?\{?", re.sub(r"\s+", " ", tree)):
        text, _, alias = token.rstrip("{").partition(" as ")
        path = prefixes[-1] + tuple(segment for segment in text.split("::") if segment not in ("", "self"))
        if token.endswith("{"):
            prefixes.append(path)
        elif token == "}":
            prefixes.pop()
        else:
            yield path, alias or path[-1]


class Crate:
    def __init__(self, directory: Path) -> None:
        self.sources: dict[RustPath, str] = {}
        test_modules: list[RustPath] = []
        for file in (directory / "src").rglob("*.rs"):
            module = file.relative_to(directory / "src").with_suffix("").parts
            module = module[:-1] if module[-1] == "mod" or module in (("lib",), ("main",)) else module
            code = COMMENT_OR_LITERAL.sub("", file.read_text(encoding="utf-8"))
            test_modules += [(*module, name) for name in TEST_ONLY_MODULE.findall(code)]
            self.sources[module] = INLINE_TESTS.sub("", code)
        self.sources = {
            module: code
            for module, code in self.sources.items()
            if not any(module[: len(tests)] == tests for tests in test_modules)
        }
        # For each module, the names that its `use` items bind, and the paths that those stand for.
        self.imports: dict[RustPath, dict[str, RustPath]] = {
            module: {name: path for _, tree in USE.findall(code) for path, name in expand(tree)}
            for module, code in self.sources.items()
        }

    def defining_module(self, module: RustPath, path: RustPath) -> RustPath | None:
        """The module that defines what `path` names in `module`, or None if that lies outside the crate."""
        for position, segment in enumerate(path):
            imported = self.imports.get(module, {}).get(segment)
            if segment == "crate":
                module = ()
            elif segment == "super":
                module = module[:-1]
            elif (*module, segment) in self.sources:
                module = (*module, segment)
            elif imported and imported != (segment,):
                return self.defining_module(module, imported + path[position + 1 :])
            else:
                return module if position > 0 else None
        return module

    def dependencies(self, module: RustPath) -> Iterator[RustPath]:
        """The modules whose items the code of `module` uses. A re-export counts only if the code uses it too."""
        code = USE.sub("", self.sources[module])
        words = set(re.findall(r"\w+", re.sub(r"\bmod \w+;", "", code)))
        paths = [tuple(text.split("::")) for text in INLINE_PATH.findall(code)]
        for visibility, tree in USE.findall(self.sources[module]):
            paths += [path for path, name in expand(tree) if not visibility or name in words]
        yield from (target for path in paths if (target := self.defining_module(module, path)) is not None)

    def cycles(self) -> Iterator[str]:
        """Describes one cycle for each module whose children have any."""
        graphs: dict[RustPath, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
        for source in sorted(self.sources):
            for target in self.dependencies(source):
                depth = 0
                while depth < min(len(source), len(target)) and source[depth] == target[depth]:
                    depth += 1
                user, used = ((*path, OWN_ITEMS)[depth] for path in (source, target))
                if user != used:
                    graphs[source[:depth]][user][used] = f"{name_of(source)} uses {name_of(target)}"
        for parent, graph in graphs.items():
            try:
                TopologicalSorter(graph).prepare()
            except CycleError as error:
                cycle = error.args[1][::-1]
                steps = "".join(f"\n    {graph[user][used]}" for user, used in zip(cycle, cycle[1:], strict=False))
                yield f"in {name_of(parent)}: {' -> '.join(cycle)}{steps}"


def name_of(module: RustPath) -> str:
    return "::".join(("crate", *module))


def main(directories: list[str]) -> int:
    found = [f"{directory}: {cycle}" for directory in directories for cycle in Crate(Path(directory)).cycles()]
    for cycle in found:
        print(f"Import cycle in {cycle}", file=sys.stderr)
    if found:
        print("Move what the modules share into one that depends on neither.", file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
