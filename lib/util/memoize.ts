/**
 * Returns a function that caches the result of `compute` by the identity of its argument. The argument must be
 * immutable, as cached objects are. Exceptions are not cached.
 */
export function memoize<K extends object, V>(compute: (key: K) => V): (key: K) => V {
  const results = new WeakMap<K, V>();
  return (key) => results.getOrInsertComputed(key, compute);
}
