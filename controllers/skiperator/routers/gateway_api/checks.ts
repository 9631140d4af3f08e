/** What `portico doctor` checks of the Gateways that the flags name. */
import {
  type ClusterReader,
  type Diagnosis,
  diagnosis,
  formatDescribeCommand,
} from "../../../../lib/diagnostics/mod.ts";
import { formatObjectRef, getObjectKey } from "../../../../lib/kube/mod.ts";
import type { Settings } from "../../config/options.ts";
import { describeGatewayError, Gateway, getGatewayAddresses } from "./kinds.ts";

/** Checks that `--gateway` and `--internal-gateway` exist, are programmed and have an address. */
export async function* checkGateways(
  reader: ClusterReader,
  { gateway, internalGateway }: Settings,
): AsyncGenerator<Diagnosis> {
  for (const ref of [gateway, internalGateway].flatMap((ref) => ref ?? [])) {
    const live = await reader.get(Gateway, ref);
    if (!live) {
      yield* diagnosis.fromTraceNode(
        await reader.traceMissingObject(Gateway, ref, "Create it, or name one that exists: kubectl get gateways -A"),
      );
      continue;
    }
    const error = describeGatewayError(live) ??
      (getGatewayAddresses(live).length === 0 ? "has no address" : undefined);
    if (error) yield diagnosis.blocking(`${formatObjectRef(live)} ${error}`, `See why: ${formatDescribeCommand(live)}`);
  }
}

/** Checks that `--gateway` has an HTTPS listener that accepts routes from other namespaces. */
export async function* checkListeners(reader: ClusterReader, { gateway }: Settings): AsyncGenerator<Diagnosis> {
  const live = gateway && await reader.get(Gateway, gateway);
  if (!live) return;
  const httpsListeners = live.spec?.listeners.filter(({ protocol }) => protocol === "HTTPS") ?? [];
  if (httpsListeners.length === 0) {
    yield diagnosis.blocking(
      `${formatObjectRef(live)} has no HTTPS listener`,
      "Add one, with a certificate for your hosts",
    );
  } else if (httpsListeners.every(({ allowedRoutes }) => (allowedRoutes?.namespaces?.from ?? "Same") === "Same")) {
    yield diagnosis.warning(
      `${formatObjectRef(live)} accepts routes only from its own namespace`,
      "Set allowedRoutes.namespaces.from on its listeners to All or Selector",
    );
  }
}

/** Returns the flags that select each Gateway of the cluster. */
export async function suggestGatewayFlags(reader: ClusterReader): Promise<string[]> {
  return (await reader.list(Gateway)).map(({ metadata }) => `--routing=gateway --gateway=${getObjectKey(metadata)}`);
}
