// Tests the explorer's modules that work without a page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { amount, briefAmount, rankList } from "../../explorer/base/format.js";
import { distinctNames, distinctPaths, shortName } from "../../explorer/base/names.js";
import { DEFAULTS, fragmentOf, stateOf } from "../../explorer/base/state.js";
import { parseFormula } from "../../explorer/data/formula.js";
import { spreadOf } from "../../explorer/data/spread.js";

test("names are shortened, and what is no function's name is left alone", () => {
  for (const [name, short = name] of [
    ["LAMMPS_NS::PairLJCut::compute", "PairLJCut::compute"],
    ["void a::B<std::pair<int, int> >::run<3>(int, char const*) const", "B<…>::run<…>"],
    ["std::ostream& std::operator<< <char>(std::ostream&, char)", "std::operator<<<…>"],
    ["bool Cell::operator<(Cell const&)", "Cell::operator<"],
    ["void* Pool::operator new(unsigned long)", "Pool::operator new"],
    ["main::{lambda(int)#1}::operator()(int) const", "{lambda}::operator()"],
    ["(anonymous namespace)::sweep", "sweep"],
    ["char *next(int)", "next"],
    ["__solver_MOD_relax", "relax"],
    ["solver_mp_relax_", "relax"],
    ["operator<<"],
    ["</script>"],
    ["a::b<c"],
    ["[unsampled computation]"],
    ["!$omp parallel @a.c:3"],
    ["my phase (second half)"],
  ]) {
    assert.equal(shortName(name), short);
  }
});

test("values have the terminal's digits", () => {
  const texts = [0, 0.00099949, 0.0009995, 0.9995, 123.4, -2].map((value) => amount(value, "sec"));
  assert.deepEqual(texts, ["0 s", "999 µs", "1.00 ms", "1.00 s", "123 s", "-2.00 s"]);
  assert.deepEqual(
    [amount(999_500, "bytes"), amount(1234567, "occ"), briefAmount(4.1e10, "occ")],
    ["1.00 MB", "1,234,567", "4.10e10"],
  );
});

test("a view survives the fragment, and nonsense in that keeps the defaults", () => {
  const state = { ...DEFAULTS, tab: "explorer", call: [7, 1, 2, 3], callOpen: [], below: 0.5, shortNames: false };
  assert.equal(fragmentOf(state), "#tab=explorer&call=7,1-3&callOpen=&below=0.5&shortNames=false");
  assert.deepEqual(stateOf(fragmentOf(state)), state);
  assert.deepEqual(stateOf("#below=x&%&nothing=1&call=a,0-99999999999,-1,4"), { ...DEFAULTS, call: [4] });
});

test("the spread of values", () => {
  const spread = spreadOf(Float64Array.of(4, 9, 2, 4, 5, 7, 4, 5, 100), [0, 1, 2, 3, 4, 5, 6, 7]);
  assert.deepEqual(Object.values(spread), [8, 2, 4, 4.5, 5.5, 9, 5, 2, 2, 1]);
});

test("a call path keeps its function, and the frames that tell it from the others", () => {
  const labels = (/** @type {string[]} */ ...paths) =>
    distinctPaths(paths.map((path) => path.split("/"))).map((frames) => frames.join(" > "));
  assert.deepEqual(labels("main/void a::cg<a::M<int> >(int)/void a::B<int>::waxpby<3>(int)"), [
    "… > a::cg > B::waxpby",
  ]);
  assert.deepEqual(labels("main/f/!$omp parallel @a.c:1/!$omp barrier"), ["… > f > … > !$omp barrier"]);
  assert.deepEqual(labels("main/p/x/wait/MPI_Wait", "main/u/x/wait/MPI_Wait", "main/MPI_Wait"), [
    "… > p > … > wait > MPI_Wait",
    "… > u > … > wait > MPI_Wait",
    "main > MPI_Wait",
  ]);
  assert.deepEqual(distinctPaths([["main", "solve", "PMPI", "wait", "poll"]], ["solve"]), [
    ["…", "solve", "…", "poll"],
  ]);
  assert.deepEqual(labels("advec_mom_kernel_module::advec_mom_kernel"), ["advec_mom_kernel"]);
  assert.deepEqual(labels("main/f", "main/f"), ["main > f #1", "main > f #2"]);
});

test("no two of any call paths read the same", () => {
  const names = ["f", "a::B::g(int)", "c::B::g(int)", "a::B::g(long)", "!$omp for"];
  let paths = names.map((name) => [name]);
  for (let depth = 1; depth < 4; depth += 1)
    paths = [...paths, ...paths.flatMap((path) => (path.length === depth ? names.map((name) => [...path, name]) : []))];
  for (let first = 0; first < 97; first += 1) {
    const labels = distinctPaths(paths.filter((_, at) => at % 97 === first)).map(String);
    assert.equal(new Set(labels).size, labels.length);
    assert.doesNotMatch(String(labels), /#/);
  }
});

test("functions with the same short name get their scopes, or the words in which they differ", () => {
  const names = ["a::B::run()", "c::B::run()", "void f<V<int, 2> >()", "void f<V<int, 3> >()", "void f<V<long, 2> >()"];
  const expected = ["a::B::run", "c::B::run", "f<…> (int, 2)", "f<…> (int, 3)", "f<…> (long)"];
  assert.deepEqual(distinctNames(names, shortName), expected);
  assert.deepEqual(distinctNames(["init", "init"], shortName, ["src/io.c", "src/mesh.c"]), [
    "init (io)",
    "init (mesh)",
  ]);
});

test("ranks are listed as ranges", () => {
  assert.deepEqual([rankList([7, 0, 2, 1, 9, 10]), rankList([3])], ["ranks 0–2, 7, 9–10", "rank 3"]);
});

test("a formula has the usual arithmetic and a unit, or a sentence on what is wrong", () => {
  const metrics = Object.entries({
    comp: "sec",
    visits: "occ",
    bytes: "bytes",
    cache: "occ",
    "cache-misses": "occ",
  }).map(([name, unit]) => ({
    ...{ parent: null, name, title: name, unit, description: "", standardDescription: null },
    combine: /** @type {const} */ ("sum"),
  }));
  const values = [6, 3, 12000, 0, 8];
  for (const [text, expected] of [
    ["comp / visits", "2.00 s"],
    ["comp - 1 - 2 * 1.5e0", "2.00 s"],
    ["comp/visits/4e9", "0.50 ns"],
    ["-(comp + 2) * .5", "-4.00 s"],
    ["bytes / comp", "2.00 kB/s"],
    ["cache-misses - cache-visits", "5"],
    ["comp / cache", "not available"],
    ["1 / (comp / cache)", "not available"],
    ["comp + bytes", "Metrics of different units cannot be added or subtracted."],
    ["comp /", "A metric or a number is missing at the end."],
    ["(comp", "A closing bracket is missing at the end."],
    ["comp)", "A closing bracket has no opening one."],
    ["comp visits", "One of + - * / is missing before “visits”."],
    ["comp; alert(1)", "One of + - * / is missing before “; alert(1)”."],
    ["visit", "This run has no metric named “visit”. Try visits."],
    ["1 + 2", "A formula must name a metric."],
    ["(".repeat(9999), "A formula may have at most 500 characters."],
  ]) {
    const formula = parseFormula(text, metrics);
    const result =
      typeof formula === "string"
        ? formula
        : amount(formula.evaluate(formula.operands.map((id) => values[id])), formula.unit);
    assert.equal(result, expected, text);
  }
});
