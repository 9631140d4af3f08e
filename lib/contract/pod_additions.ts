/**
 * The annotations and variables that other programs may add to a generated pod template. Removing one would cancel the
 * restart that it requests.
 */
import { createStringParser } from "../schema/parsers.ts";
import { matchesPattern } from "../util/strings.ts";
import { option, type OptionValues } from "./options.ts";
import type { FieldPath } from "./source.ts";

/** The annotations of `kubectl rollout restart` and of Stakater's Reloader. */
const ANNOTATIONS = ["kubectl.kubernetes.io/restartedAt", "reloader.stakater.com/last-reloaded-from"];
const VARIABLES = ["STAKATER_*"];

const parseNamePattern = createStringParser(
  (input) => /^[\w./-]*\*?$/.test(input),
  "a name, or the start of one followed by *",
);

const options = {
  keepPodAnnotations: option.list(parseNamePattern, {
    help: `Annotations that others may add to a pod template, besides ${ANNOTATIONS.join(" and ")}. Each may end in *`,
  }),
  keepPodEnv: option.list(parseNamePattern, {
    help: `Environment variables that others may add to a pod template, besides ${VARIABLES}. Each may end in *`,
  }),
};

type Values = OptionValues<typeof options>;

export const podAdditions = {
  options,
  /** Returns the `sharedFields` for the child policy of a workload. */
  getSharedFields: ({ keepPodAnnotations, keepPodEnv }: Values): FieldPath[] => [
    ...[...ANNOTATIONS, ...keepPodAnnotations].map((key) => ["spec", "template", "metadata", "annotations", key]),
    ...[...VARIABLES, ...keepPodEnv].map((name) => ["spec", "template", "spec", "containers", "*", "env", name]),
  ],
  hasAnnotation: (key: string, { keepPodAnnotations }: Values): boolean =>
    [...ANNOTATIONS, ...keepPodAnnotations].some((pattern) => matchesPattern(key, pattern)),
  hasVariable: (name: string, { keepPodEnv }: Values): boolean =>
    [...VARIABLES, ...keepPodEnv].some((pattern) => matchesPattern(name, pattern)),
};
