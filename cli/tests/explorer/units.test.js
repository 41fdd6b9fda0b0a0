// Tests the explorer's modules that work without a page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { amount, briefAmount } from "../../explorer/base/format.js";
import { shortName } from "../../explorer/base/names.js";
import { DEFAULTS, fragmentOf, stateOf } from "../../explorer/base/state.js";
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
