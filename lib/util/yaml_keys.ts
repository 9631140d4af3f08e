/** Handles duplicate keys and merge keys at the level of parser events. Only `yaml.ts` imports this module. */
import * as yaml from "js-yaml";

const { DOCUMENT, MAPPING, SEQUENCE, SCALAR, ALIAS, POP } = yaml.EVENT_ID;

/** A key whose value is overridden. Offsets refer to the source. */
export interface ReplacedKey {
  readonly key: string;
  readonly offset: number;
  readonly replacementOffset: number;
  readonly isMerge: boolean;
}

interface Node {
  readonly event: yaml.Event;
  /** For a map, keys and values alternate. */
  readonly children: Node[];
  /** For an alias, the anchored node that it refers to. */
  readonly target: Node | undefined;
}

function buildTree(source: string, events: readonly yaml.Event[]): Node[] {
  const documents: Node[] = [];
  const open: Node[][] = [documents];
  const anchors = new Map<string, Node>();
  for (const event of events) {
    if (event.type === POP) {
      open.pop();
      continue;
    }
    const anchor = "anchorStart" in event && event.anchorStart >= 0 && source.slice(event.anchorStart, event.anchorEnd);
    const node: Node = {
      event,
      children: [],
      target: anchor && event.type === ALIAS ? anchors.get(anchor) : undefined,
    };
    if (anchor && event.type !== ALIAS) anchors.set(anchor, node);
    open.at(-1)?.push(node);
    if (event.type === DOCUMENT || event.type === MAPPING || event.type === SEQUENCE) open.push(node.children);
  }
  return documents;
}

interface Pair {
  readonly key: string;
  readonly offset: number;
  readonly isMerge: boolean;
  readonly value: Node;
}

function getPairs(source: string, { event, children }: Node): Pair[] {
  if (event.type !== MAPPING) return [];
  return children.flatMap(({ event }, i) => {
    const value = children[i + 1];
    if (i % 2 === 1 || event.type !== SCALAR || !value) return [];
    const key = yaml.getScalarValue(source, event);
    return [{ key, offset: event.valueStart, isMerge: key === "<<" && event.style === yaml.SCALAR_STYLE.PLAIN, value }];
  });
}

function walkTree(nodes: readonly Node[], visit: (node: Node) => void): void {
  for (const node of nodes) {
    visit(node);
    walkTree(node.children, visit);
  }
}

/**
 * Returns `events` with the list of each merge key reversed. Each write to a map overrides the previous one, so the
 * reversal gives the first map of the list precedence.
 */
export function reverseMergedLists(source: string, events: yaml.Event[]): yaml.Event[] {
  if (!source.includes("<<")) return events;
  const ordered: yaml.Event[] = [];
  const merged = new Set<Node>();
  const write = (node: Node): void => {
    const { event, children } = node;
    for (const { isMerge, value } of getPairs(source, node)) if (isMerge) merged.add(value);
    ordered.push(event);
    (event.type === SEQUENCE && merged.has(node) ? children.toReversed() : children).forEach(write);
    if (event.type !== SCALAR && event.type !== ALIAS) ordered.push({ type: POP });
  };
  buildTree(source, events).forEach(write);
  return ordered;
}

/**
 * Returns the keys in `events` whose values are overridden. Excludes a merged key that a later explicit key overrides,
 * which is intentional.
 */
export function findReplacedKeys(source: string, events: readonly yaml.Event[]): ReplacedKey[] {
  const replaced: ReplacedKey[] = [];
  const keysByNode = new Map<Node, ReadonlySet<string>>();
  const getKeys = (nodeOrAlias: Node): ReadonlySet<string> => {
    const node = nodeOrAlias.target ?? nodeOrAlias;
    const keys = new Set<string>();
    if (keysByNode.has(node)) return keysByNode.get(node) ?? keys;
    keysByNode.set(node, keys);
    const parts = node.event.type === SEQUENCE
      ? node.children.map(getKeys)
      : getPairs(source, node).map(({ key, isMerge, value }) => isMerge ? getKeys(value) : [key]);
    for (const part of parts) for (const key of part) keys.add(key);
    return keys;
  };
  walkTree(buildTree(source, events), (node) => {
    const written = new Map<string, number>();
    for (const pair of getPairs(source, node)) {
      for (const key of pair.isMerge ? getKeys(pair.value) : [pair.key]) {
        const offset = written.get(key);
        if (offset !== undefined) replaced.push({ key, offset, replacementOffset: pair.offset, isMerge: pair.isMerge });
        if (pair.isMerge) written.delete(key);
        else written.set(key, pair.offset);
      }
    }
  });
  return replaced;
}
