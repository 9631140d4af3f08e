import { hostOptions } from "../../lib/host_ownership/mod.ts";
import { parseSelector } from "../../lib/kube/mod.ts";
import { option, type OptionValues } from "../../lib/mod.ts";
import { createStringParser, parseAnnotationKey } from "../../lib/schema/mod.ts";

export const DEFAULT_MAX_SLOTS = 45;

export const options = {
  ingressClass: option.custom(createStringParser(Boolean, "a class"), {
    default: "merge",
    placeholder: "class",
    help: "The class that marks a source",
  }),
  ingressMaxSlots: option.integer({
    min: 1,
    help:
      `The maximum number of paths in one result. Unset: ${DEFAULT_MAX_SLOTS}, or no limit if its name is not generated`,
  }),
  ingressSelector: option.custom(parseSelector, {
    placeholder: "selector",
    help: "Only a source with these labels may join a result",
  }),
  configmapSelector: option.custom(parseSelector, {
    placeholder: "selector",
    help: "Serve only the groups whose ConfigMap has these labels",
  }),
  ingressWatchIgnore: option.list(parseAnnotationKey, {
    split: false,
    placeholder: "key",
    help: "A source with this annotation is excluded. Repeatable",
  }),
  configmapWatchIgnore: option.list(parseAnnotationKey, {
    split: false,
    placeholder: "key",
    help: "A ConfigMap with this annotation cannot start a group. Repeatable",
  }),
  ...hostOptions,
};

export type Settings = OptionValues<typeof options>;
