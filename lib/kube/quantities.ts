/** Kubernetes' quantities, such as `100m` and `1Gi`. */
const QUANTITY = /^\+?(\d+(?:\.\d*)?|\.\d+)(?:([KMGTPE])i|([numkMGTPE])|[eE]([-+]?\d+))?$/;
const EXPONENTS: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const UNITS = ["", ...Object.keys(EXPONENTS), ...[..."KMGTPE"].map((prefix) => `${prefix}i`)]
  .map((suffix) => ({ suffix, factor: parseQuantity(`1${suffix}`) }));

/** Returns the numeric value of `quantity`, such as `100m` or `1Gi`, or `NaN` if it is invalid. */
export function parseQuantity(quantity: unknown): number {
  if (typeof quantity !== "string" && typeof quantity !== "number") return NaN;
  const [, digits, binary, decimal, exponent = "0"] = QUANTITY.exec(String(quantity)) ?? [];
  if (binary) return Number(digits) * 1024 ** ("KMGTPE".indexOf(binary) + 1);
  return Number(`${digits}e${decimal ? EXPONENTS[decimal] : exponent}`);
}

/**
 * Returns one notation for all quantities of the same value: the shortest with an integer and a suffix, such as `100m`
 * for `0.1` and `128Mi` for `131072Ki`.
 */
export function normalizeQuantity(quantity: unknown): string {
  const round = (number: number): number => Number(number.toPrecision(14));
  const value = parseQuantity(quantity);
  const notations = UNITS.flatMap(({ suffix, factor }) => {
    const count = round(value / factor);
    return Number.isSafeInteger(count) ? `${count}${suffix}` : [];
  });
  return notations.sort((a, b) => a.length - b.length)[0] ?? String(round(value));
}
