// Unpacks the page's data blocks. Each is a script element with gzipped bytes in Base64, and is found by its id.

/**
 * Decodes Base64, with the much faster built-in function in browsers that have it.
 * @param {string} text
 */
function decoded(text) {
  const fast = /** @type {{fromBase64?: (text: string) => Uint8Array<ArrayBuffer>}} */ (Uint8Array).fromBase64;
  if (fast) return fast(text);
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < letters.length; at += 1) bytes[at] = letters.charCodeAt(at);
  return bytes;
}

/** @param {string} id */
function unpacked(id) {
  const packed = decoded(document.getElementById(id)?.textContent ?? "");
  return new Response(new Response(packed).body?.pipeThrough(new DecompressionStream("gzip")));
}

/**
 * @param {string} id
 * @returns {Promise<unknown>}
 */
export function readJson(id) {
  return unpacked(id).json();
}

/** @param {string} id */
export async function readNumbers(id) {
  return new Float64Array(await unpacked(id).arrayBuffer());
}
