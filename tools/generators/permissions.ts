/**
 * Determines how a controller's RBAC permissions depend on its flags, by evaluating its watch spec under every relevant
 * combination of values.
 *
 * A flag whose value is a name is set to a sentinel, which is replaced by a placeholder such as `<gateway-namespace>`.
 */
import type { ControllerGroup } from "../../lib/cli/selection.ts";
import { getChoices, getFlagName } from "../../lib/cli/values.ts";
import type { Controller } from "../../lib/contract/controller.ts";
import { getControllerPermissions } from "../../lib/install/permissions.ts";
import type { Option } from "../../lib/mod.ts";

/** The value of each flag. An empty string means that the flag is not provided, and `set` that its value is a name. */
type Setting = Readonly<Record<string, string>>;
/** A condition that is true if each of its flags has one of the listed values. */
type Clause = Readonly<Record<string, readonly string[]>>;

export interface Grant {
  readonly apiGroup: string;
  readonly resource: string;
  readonly verb: string;
  /** An empty `name` matches every name, and an empty `namespace` the whole cluster. */
  readonly name: string;
  readonly namespace: string;
}

export interface Block {
  /** The block applies if any of these clauses is true. */
  readonly when: readonly Clause[];
  readonly permissions: readonly (Omit<Grant, "verb"> & { readonly verbs: readonly string[] })[];
  readonly objects: readonly object[];
}

const WATCHED = "watch-namespace";
const createSentinel = (flag: string): string => `x0${flag}0x`;
const replaceSentinels = (text: string): string => text.replaceAll(/x0([a-z.-]+?)0x/g, "<$1>");

function createSentinelValue(flag: string, option: Option): string | undefined {
  const text = option.placeholder === "namespace/name"
    ? `${createSentinel(`${flag}-before`)}/${createSentinel(`${flag}-after`)}`
    : createSentinel(flag);
  try {
    option.parse([text], "flag");
    return text;
  } catch {
    return undefined;
  }
}

class Prober {
  readonly #options: readonly (readonly [key: string, flag: string, option: Option])[];

  constructor(private readonly group: ControllerGroup, private readonly registry: readonly Controller[]) {
    this.#options = Object.entries(group.declaredOptions).map((
      [key, option],
    ) => [key, getFlagName(key, option), option]);
  }

  /** Returns each flag with the values to evaluate. */
  listCandidates(): [string, string[]][] {
    return [
      [WATCHED, ["", "set"]],
      ...this.#options.map(([, flag, option]): [string, string[]] => {
        const choices = option.isSwitch ? ["true", "false"] : getChoices(option);
        if (choices) return [flag, ["", ...choices]];
        const isAlwaysSet = option.required || option.parse([], "flag") !== undefined && option.default;
        return [flag, createSentinelValue(flag, option) && !isAlwaysSet ? ["", "set"] : [""]];
      }),
    ];
  }

  /** Returns each grant and each additional object under `setting`, serialised as JSON. */
  getGrants(setting: Setting): Set<string> {
    const { name, modules } = this.group;
    const options = Object.fromEntries(this.#options.map(([key, flag, option]) => {
      const isNamed = setting[flag] === "set" || option.required ||
        option.default && option.parse([], "flag") !== undefined;
      const text = getChoices(option) || option.isSwitch ? setting[flag] : isNamed && createSentinelValue(flag, option);
      return [key, option.parse(text ? [text] : [], "flag")];
    }));
    const permissions = getControllerPermissions(
      { name, modules, options, registry: this.registry },
      setting[WATCHED] ? [createSentinel(WATCHED)] : undefined,
    );
    const grants = permissions.flatMap(({ apiGroup, resource, verbs, name = "", namespaces = [""] }) =>
      namespaces.flatMap((namespace) => verbs.map((verb): Grant => ({ apiGroup, resource, verb, name, namespace })))
    );
    const objects = modules.flatMap(({ watch }) => watch.install?.objects?.(options) ?? []);
    return new Set([...grants, ...objects].map((item) => replaceSentinels(JSON.stringify(item))));
  }
}

function listCombinations(dimensions: readonly (readonly [string, readonly string[]])[]): Setting[] {
  return dimensions.reduce<Setting[]>(
    (all, [flag, values]) => all.flatMap((setting) => values.map((value) => ({ ...setting, [flag]: value }))),
    [{}],
  );
}

/** Returns the flags that affect the grants, alone or combined with one value of another such flag. */
function findDimensions(prober: Prober): [string, string[]][] {
  const affectsGrants = ([flag, values]: [string, string[]], base: Setting): boolean => {
    const baseGrants = prober.getGrants(base);
    return values.slice(1).some((value) =>
      baseGrants.symmetricDifference(prober.getGrants({ ...base, [flag]: value })).size > 0
    );
  };
  const candidates = prober.listCandidates();
  const bases = candidates.filter((candidate) => affectsGrants(candidate, {})).flatMap((dimension) =>
    listCombinations([dimension])
  );
  return candidates.filter((candidate) => bases.some((base) => affectsGrants(candidate, base)));
}

/**
 * Returns clauses that match exactly the `matching` subset of `all`. Each clause is widened as far as possible, to keep
 * their number low.
 */
function buildClauses(
  matching: ReadonlySet<Setting>,
  all: readonly Setting[],
  dimensions: readonly [string, string[]][],
): Clause[] {
  const matches = (clause: Clause, setting: Setting): boolean =>
    Object.entries(clause).every(([flag, values]) => values.includes(setting[flag] ?? ""));
  const others = all.filter((setting) => !matching.has(setting));
  const clauses: Clause[] = [];
  for (const setting of matching) {
    if (clauses.some((clause) => matches(clause, setting))) continue;
    const clause: Record<string, string[]> = Object.fromEntries(
      dimensions.map(([flag]) => [flag, [setting[flag] ?? ""]]),
    );
    for (const [flag, values] of dimensions.toReversed()) {
      clause[flag] = values.filter((value) => !others.some((other) => matches({ ...clause, [flag]: [value] }, other)));
      if (clause[flag].length === values.length) delete clause[flag];
    }
    clauses.push(clause);
  }
  return clauses;
}

export function buildBlocks(group: ControllerGroup, registry: readonly Controller[]): Block[] {
  const prober = new Prober(group, registry);
  const dimensions = findDimensions(prober);
  const settings = listCombinations(dimensions);
  const settingIndexes = new Map<string, number[]>();
  for (const [index, setting] of settings.entries()) {
    for (const grant of prober.getGrants(setting)) settingIndexes.getOrInsert(grant, []).push(index);
  }
  return [...Map.groupBy(settingIndexes, ([, indexes]) => indexes.join()).values()].map((same) => {
    const items: (Grant | { kind: string })[] = same.map(([text]) => JSON.parse(text));
    const indexes = new Set(same[0]?.[1]);
    const byTarget = Map.groupBy(
      items.filter((item) => "verb" in item),
      ({ verb: _, ...target }) => JSON.stringify(target),
    );
    return {
      when: buildClauses(new Set(settings.filter((_, index) => indexes.has(index))), settings, dimensions),
      permissions: [...byTarget].map(([target, grants]) => ({
        ...JSON.parse(target),
        verbs: grants.map(({ verb }) => verb),
      })),
      objects: items.filter((item) => "kind" in item),
    };
  });
}
