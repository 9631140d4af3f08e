/** The error type for all invalid user input. */
import { quote } from "../util/strings.ts";

export interface FieldError {
  /** The path of the field, such as `spec.env[0].name`. */
  readonly field: string;
  /** The invalid value, which the message quotes. Omit a value that may be a credential. */
  readonly value?: unknown;
  /** Completes a sentence whose subject is the field or its value, such as "is required". */
  readonly rule: string;
  /** The field is not in the schema. */
  readonly isUnknown?: boolean;
  /** The reason of the Event and the condition. @default "InvalidSpec" */
  readonly reason?: string | undefined;
}

/** The maximum number of reported errors. Each produces an Event, and more would obscure the first. */
const MAX_ERRORS = 10;

export function describeFieldError({ field, value, rule }: FieldError): string {
  return value === undefined ? `${field} ${rule}` : `${field}: ${quote(value)} ${rule}`;
}

/**
 * Thrown by validation. If a reconcile throws it, the runtime writes only the status, records a Warning Event for each
 * error, and does not retry until an input changes.
 */
export class InvalidInput extends Error {
  override readonly name = "InvalidInput";
  readonly errors: readonly FieldError[];

  constructor(first: FieldError, others: readonly FieldError[] = []) {
    super(describeFieldError(first));
    this.errors = [first, ...others.slice(0, MAX_ERRORS - 1)];
  }
}

/** Returns an `InvalidInput` for `field`. Pass `undefined` as `value` if it may be a credential. */
export function createFieldError(field: string, value: unknown, rule: string, reason?: string): InvalidInput {
  return new InvalidInput({ field, value, rule, reason });
}

/** Throws `InvalidInput` unless `errors` is empty. */
export function throwIfInvalid(errors: Iterable<FieldError>): void {
  const [first, ...others] = errors;
  if (first) throw new InvalidInput(first, others);
}
