/** Maps each key to a set of strings. Most sets have one member, which is stored without a `Set` to save memory. */
export class MultiMap {
  readonly #values = new Map<string, string | Set<string>>();

  /** Adds `value` to the set of `key`. Returns `false` if it was already present. */
  add(key: string, value: string): boolean {
    const entry = this.#values.get(key);
    if (entry === undefined) this.#values.set(key, value);
    else if (typeof entry !== "string") return entry.size < entry.add(value).size;
    else if (entry === value) return false;
    else this.#values.set(key, new Set([entry, value]));
    return true;
  }

  delete(key: string, value: string): void {
    const entry = this.#values.get(key);
    if (entry === value || (typeof entry === "object" && entry.delete(value) && entry.size === 0)) {
      this.#values.delete(key);
    }
  }

  /** Deletes `key` and returns its values. */
  take(key: string): string[] {
    const values = this.get(key);
    this.#values.delete(key);
    return values;
  }

  get(key: string): string[] {
    const entry = this.#values.get(key);
    return entry === undefined ? [] : typeof entry === "string" ? [entry] : [...entry];
  }

  keys(): string[] {
    return [...this.#values.keys()];
  }
}
