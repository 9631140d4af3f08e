/** Parses and formats label selectors in the syntax of kubectl's `--selector`. */
import { getOwn } from "../util/json.ts";
import { quote } from "../util/strings.ts";
import { isLabelValue, isQualifiedName } from "./names.ts";
import type { StringMap } from "./objects.ts";

export type Selector = (labels: StringMap | undefined) => boolean;

const MAX_SELECTOR_LENGTH = 16_384;
const INTEGER = /^[-+]?\d+$/;
const REQUIREMENT = /^(!?) ?([^ !=<>(),]+)(?: ?(==|!=|=|<|>) ?([^ ]*)| (in|notin) ?\(([^()]*)\))?$/;

function createValuePredicate(operator: string | undefined, values: string[]): (value: string | undefined) => boolean {
  if (operator === undefined) return (value) => value !== undefined;
  if (operator === "<" || operator === ">") {
    const [input = ""] = values;
    if (!INTEGER.test(input)) throw new Error(`${quote(input)} is not an integer, as ${operator} needs`);
    const bound = BigInt(input);
    return (value = "") => INTEGER.test(value) && (operator === "<" ? BigInt(value) < bound : BigInt(value) > bound);
  }
  const negated = operator === "!=" || operator === "notin";
  return (value) => (value !== undefined && values.includes(value)) !== negated;
}

function parseRequirement(input: string): Selector {
  const [, not, key, comparison, value = "", membership, list] = REQUIREMENT.exec(input) ?? [];
  const operator = comparison ?? membership;
  if (key === undefined || (not && operator)) throw new Error(`${quote(input)} is not a label requirement`);
  if (!isQualifiedName(key)) throw new Error(`${quote(key)} is not a label key`);
  const values = list?.split(",").map((item) => item.trim()) ?? [value];
  const invalid = values.find((item) => !isLabelValue(item));
  if (invalid !== undefined) throw new Error(`${quote(invalid)} is not a label value`);
  const test = createValuePredicate(operator, values);
  return (labels) => test(getOwn(labels, key)) !== Boolean(not);
}

/** Returns the selector string that is equivalent to the `matchLabels` in `labels`. */
export function formatSelector(labels: StringMap | undefined): string {
  return Object.entries(labels ?? {}).map((pair) => pair.join("=")).join();
}

export function matchesLabels(selector: StringMap | undefined, labels: StringMap | undefined): boolean {
  return Object.entries(selector ?? {}).every(([key, value]) => getOwn(labels, key) === value);
}

/**
 * Returns the predicate for the selector `input`. An empty selector matches everything. Throws an error that quotes the
 * invalid part.
 */
export function parseSelector(input: string): Selector {
  if (input.length > MAX_SELECTOR_LENGTH) throw new Error(`it is longer than ${MAX_SELECTOR_LENGTH} characters`);
  const spaced = input.trim().replace(/\s+/g, " ");
  const requirements = spaced ? spaced.split(/,(?![^()]*\))/).map((part) => parseRequirement(part.trim())) : [];
  return (labels) => requirements.every((matches) => matches(labels));
}
