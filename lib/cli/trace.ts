/** `portico trace HOST`: prints the tree of objects that serve a host, and its first broken node. */
import type { TraceNode } from "../contract/tracing.ts";
import { ConfigError } from "../kube/errors.ts";
import { quote } from "../util/strings.ts";
import { UsageError } from "../util/usage_error.ts";
import { defineCommand } from "./command.ts";
import { diagnosticOptions, warnAboutForbidden } from "./hosts.ts";
import { applyStyle, print, printJson, type Style } from "./output.ts";

/** Returns the host name in `value`, which may be a host name, a wildcard or a URL. */
function parseHost(value: string): string {
  const [, wildcard = "", rest] = /^(?:[a-z]+:\/\/)?(\*\.)?(.*)$/is.exec(value.trim()) ?? [];
  const host = URL.parse(`https://${rest}`)?.hostname.replace(/\.$/, "");
  if (!host) throw new UsageError(`Cannot trace ${quote(value)}: it is not a host name`);
  return wildcard + host;
}

const STATE_SYMBOLS: Readonly<Record<TraceNode["state"], readonly [string, Style]>> = {
  ok: ["✓", "green"],
  broken: ["✗", "red"],
  unknown: ["?", "yellow"],
};

function formatTree(nodes: readonly TraceNode[], indent: string): string[] {
  return nodes.flatMap(({ title, state, detail, children = [] }, i) => {
    const isLast = i === nodes.length - 1;
    const [symbol, style] = STATE_SYMBOLS[state];
    const label = `${applyStyle(style, symbol)} ${applyStyle("bold", title)}${
      applyStyle(state === "broken" ? style : undefined, `: ${detail}`)
    }`;
    return [`${indent}${isLast ? "└─" : "├─"} ${label}`, ...formatTree(children, indent + (isLast ? "   " : "│  "))];
  });
}

export const trace = defineCommand({
  name: "trace",
  summary: "Draw a host's chain from DNS to its pods. Exits 1 if a link is broken",
  operands: "<host>",
  options: diagnosticOptions,
  shortFlags: { output: "o", watchNamespace: "n" },
  controllers: "all",
  getMissingSettingPolicy: () => ({ action: "ignore", online: false }),
  failureCode: 2,
  async run({ options, controllers, registry, operands: [value = ""] }) {
    const host = parseHost(value);
    const { traceHost } = await import("../diagnostics/hosts/trace.ts");
    const { links, broken, unlisted } = await traceHost(host, { ...options, controllers, registry });
    warnAboutForbidden(unlisted);
    if (links.length === 0) throw new ConfigError(`Cannot trace ${host}: nothing that you may list has this name`);
    if (options.output === "json") {
      printJson({ host, links, firstBroken: broken ? { ...broken, children: undefined } : null });
    } else {
      const conclusion = broken
        ? [
          applyStyle("red", `First broken link: ${broken.title}: ${broken.detail}`),
          applyStyle(undefined, broken.advice ?? ""),
        ]
        : ["No broken link found"];
      print([applyStyle("bold", host), ...formatTree(links, ""), "", ...conclusion, ""].join("\n"));
    }
    return broken ? 1 : 0;
  },
});
