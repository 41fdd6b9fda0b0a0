// Shortens the names of C++, Rust and Fortran functions, and call paths, as far as they can still be told apart.

/** C++ operators whose names have brackets. Those must not be taken for the start or the end of arguments. */
const OPERATOR = /^operator\s*(\(\)|\[\]|<=>|->\*?|<<?=?|>>?=?)/;
/** The names of OpenMP's constructs and of artificial regions, which do not say where in the program they are. */
const NO_FUNCTION = /^(!\$|\[)/;
const CLOSING = new Map([
  ["<", ">"],
  ["(", ")"],
  ["{", "}"],
]);

/**
 * The name with `<…>` for its template arguments, and without its parameters. `null` if its brackets do not match.
 * @param {string} name
 */
function withoutArguments(name) {
  const open = [];
  let text = "";
  for (let at = 0; at < name.length; at += 1) {
    const letter = name[at];
    const operator = letter === "o" ? OPERATOR.exec(name.slice(at, at + 16))?.[0] : undefined;
    if (operator) {
      if (open.length === 0) text += operator;
      at += operator.length - 1;
    } else if (CLOSING.has(letter)) {
      if (open.length === 0 && letter === "<") text = `${text.trimEnd()}<…>`;
      if (open.length === 0 && letter === "{") text += name.startsWith("{lambda", at) ? "{lambda}" : "{…}";
      open.push(CLOSING.get(letter));
    } else if (">)}".includes(letter)) {
      if (open.pop() !== letter) return null;
    } else if (open.length === 0) {
      text += letter;
    }
  }
  return open.length === 0 ? text : null;
}

/**
 * A function's name with only its innermost class or namespace, and without its result type or its Fortran module. A
 * name that does not look like a function's stays as it is.
 * @param {string} name
 * @param {number} [parts] How many parts of the name are kept, counted from the function outwards.
 */
export function shortName(name, parts = 2) {
  const fortran = /^_*\w+?(?:_MOD_(\w+)|_mp_(\w+)_)$/.exec(name);
  if (fortran) return fortran[1] ?? fortran[2];
  if (!/^(\(anonymous|\w)/.test(name) || !/::|\w[<(]/.test(name)) return name;
  const bare = withoutArguments(name)?.replace(/(\s+(const|volatile|noexcept|&&?))+(?=$|::)|\[abi:\w+\]/g, "");
  if (!bare) return name;
  // What precedes the last space is the type of the result, unless the space is an operator's.
  const operator = bare.search(/\boperator\b/);
  const start = bare.trimEnd().lastIndexOf(" ", operator < 0 ? undefined : operator) + 1;
  return (
    bare
      .slice(start)
      .replace(/^[*&]+/, "")
      .split("::")
      .filter(Boolean)
      .slice(-parts)
      .join("::") || name
  );
}

/**
 * A short name without any sign of template arguments.
 * @param {string} name
 * @param {number} [parts]
 */
export function bareName(name, parts) {
  return shortName(name, parts).replaceAll("<…>", "") || name;
}

/**
 * A name as a list shows it. A long one loses its last scope too, unless the rest would say little, as `solve` does.
 * @param {string} name
 * @param {number} [parts]
 */
function listedName(name, parts) {
  const [scoped, alone] = [bareName(name, parts), bareName(name, 1)];
  return !parts && scoped.length > 28 && alone.length >= 12 && !alone.startsWith("operator") ? alone : scoped;
}

/**
 * The groups of indices at which `texts` are equal, for each text that occurs more than once.
 * @param {string[]} texts
 */
function alike(texts) {
  /** @type {Map<string, number[]>} */
  const groups = new Map();
  texts.forEach((text, at) => groups.get(text)?.push(at) ?? groups.set(text, [at]));
  return [...groups.values()].filter(({ length }) => length > 1);
}

/**
 * Numbers the texts that are still equal, as a last resort.
 * @param {string[]} texts
 */
function numbered(texts) {
  const all = [...texts];
  for (const group of alike(texts)) group.forEach((at, number) => (all[at] += ` #${number + 1}`));
  return all;
}

/**
 * For each of several names, a few words from where it parts from the others, such as a template argument.
 * @param {string[]} names
 */
function differences(names) {
  const words = names.map((name) => name.replace(/\w+::/g, "").match(/\w+|[*&]/g) ?? []);
  /** @type {string[][]} */
  const picked = names.map(() => []);
  const part = (/** @type {number[]} */ group, /** @type {number} */ at) => {
    const longest = Math.max(...group.map((name) => words[name].length));
    const isShared = () => group.every((name) => words[name][at] === words[group[0]][at]);
    while (at < longest && isShared()) at += 1;
    if (at >= longest) return;
    const here = group.map((name) => words[name][at] ?? "");
    group.forEach((name, member) => here[member] && picked[name].push(here[member]));
    for (const members of alike(here)) {
      part(
        members.map((member) => group[member]),
        at + 1,
      );
    }
  };
  part([...names.keys()], 0);
  return picked.map((words) => words.join(", "));
}

/**
 * A short name for each of these names, such that no two read the same. Those that would are given more of their
 * scopes, or else the words in which they differ.
 * @param {string[]} names
 * @param {(name: string, parts?: number) => string} shorten
 * @param {string[][]} more Further lists with a text for each name, such as its signature and its file. These tell
 *   functions of the same name apart.
 */
export function distinctNames(names, shorten, ...more) {
  const texts = names.map((name) => shorten(name));
  for (const group of alike(texts)) {
    const variety = (/** @type {number | undefined} */ parts) =>
      new Set(group.map((at) => shorten(names[at], parts))).size;
    const parts = [undefined, 2, 3, 4, Infinity].find((parts) => variety(parts) === variety(Infinity));
    for (const at of group) texts[at] = shorten(names[at], parts);
  }
  for (const details of [names, ...more]) {
    for (const group of alike(texts)) {
      const words = differences(group.map((at) => details[at]));
      group.forEach((at, member) => words[member] && (texts[at] += ` (${words[member]})`));
    }
  }
  return numbered(texts);
}

/**
 * The frames to show for each call path of a list, such that no two paths read the same. They are the last one, the
 * nearest function that calls it, and those that tell paths apart. `…` stands for any that are left out.
 * @param {string[][]} paths
 * @param {(string | undefined)[]} [functions] For each path, the program's own function in it, which is kept too.
 */
export function distinctPaths(paths, functions = []) {
  /** For each path, the frames that are kept, counted from its end. */
  const kept = paths.map((path, at) => {
    const own = [...path].reverse().indexOf(functions[at] ?? "");
    const caller = [...path].reverse().findIndex((name, up) => up > 0 && !NO_FUNCTION.test(name));
    return new Set([0, own > 0 ? own : Math.max(1, caller)]);
  });
  const frame = (/** @type {number} */ path, /** @type {number} */ up) => paths[path].at(-1 - up) ?? "";
  const written = () => {
    const used = [...new Set(kept.flatMap((ups, path) => [...ups].map((up) => frame(path, up))))];
    const names = distinctNames(used, listedName);
    return paths.map((path, at) =>
      path.flatMap((name, depth) => {
        const up = path.length - 1 - depth;
        return kept[at].has(up) ? [names[used.indexOf(name)]] : kept[at].has(up - 1) ? ["…"] : [];
      }),
    );
  };
  for (let isChanged = true; isChanged;) {
    isChanged = false;
    for (const group of alike(written().map(String))) {
      const longest = Math.max(...group.map((path) => paths[path].length));
      const differs = (/** @type {number} */ up) => group.some((path) => frame(path, up) !== frame(group[0], up));
      const up = [...Array(longest).keys()].find((up) => differs(up) && group.some((path) => !kept[path].has(up)));
      if (up === undefined) continue;
      for (const path of group) kept[path].add(up);
      isChanged = true;
    }
  }
  const frames = written();
  for (const group of alike(frames.map(String))) {
    group.forEach((path, number) => frames[path].push(`${frames[path].pop()} #${number + 1}`));
  }
  return frames;
}

/**
 * The end of a call path and its caller, with short names.
 * @param {string[]} path
 */
export function shortPath(path) {
  return distinctPaths([path])[0].join(" › ");
}
