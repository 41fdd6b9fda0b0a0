// Shortens the names of C++, Rust and Fortran functions.

/** C++ operators whose names have brackets. Those must not be taken for the start or the end of arguments. */
const OPERATOR = /^operator\s*(\(\)|\[\]|<=>|->\*?|<<?=?|>>?=?)/;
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
 */
export function shortName(name) {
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
      .slice(-2)
      .join("::") || name
  );
}

/**
 * The last two functions of a call path, with short names.
 * @param {string[]} path
 */
export function shortPath(path) {
  return (path.length > 2 ? "… " : "") + path.slice(-2).map(shortName).join(" › ");
}
