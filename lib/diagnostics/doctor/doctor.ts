/** Implements `portico doctor`. Its checks are derived from the watch specs and from each controller's `checks`. */
import { Cache } from "../../cache/cache.ts";
import type { Diagnosis } from "../../contract/checks.ts";
import type { SelectedController } from "../../contract/controller.ts";
import type { Permission } from "../../contract/watch.ts";
import { CachingClusterReader } from "../cluster_reader.ts";
import { getControllerPermissions } from "../../install/permissions.ts";
import { connect } from "../../kube/connect.ts";
import { DNSEndpoint } from "../../kube/kinds.ts";
import { findConnection, type FindConnectionOptions } from "../../kube/kubeconfig.ts";
import { Binding } from "../../runtime/binding.ts";
import { omitIfEmpty } from "../../util/json.ts";
import { compareStrings } from "../../util/strings.ts";
import { diagnoseKinds, Discovery } from "./kinds.ts";
import { diagnoseExternalDns, diagnoseUpstreamController } from "./dependencies.ts";
import { diagnosePermissions } from "./permissions.ts";

export interface DoctorRequest extends FindConnectionOptions {
  readonly controllers: readonly SelectedController[];
  readonly watchNamespace: readonly string[];
  /** Returns the permissions for the Lease of `controller`. `namespace` is the namespace of the kubeconfig context. */
  getLeasePermissions(controller: SelectedController, namespace: string): readonly Permission[];
}

export interface Finding extends Diagnosis {
  readonly controllers: readonly string[];
}

/** Resolves to the distinct findings, blocking ones first, and to the resources that could not be listed. */
export async function diagnoseCluster(request: DoctorRequest): Promise<{ findings: Finding[]; unlisted: string[] }> {
  const connection = findConnection(request);
  const { client } = await connect(connection);
  const reader = new CachingClusterReader(client, { namespaces: request.watchNamespace, prefersClusterLists: false });
  const discovery = new Discovery(client);
  const namespaces = omitIfEmpty(request.watchNamespace);

  async function* diagnoseController(selected: SelectedController): AsyncGenerator<Diagnosis> {
    for (const module of selected.modules) {
      const binding = new Binding(module, selected, new Cache(), namespaces);
      yield* module.checks?.(reader, selected.options as never) ?? [];
      yield* diagnoseKinds(binding, discovery);
      yield* diagnoseUpstreamController(reader, module.watch);
      if (binding.owned.some(({ kind }) => kind === DNSEndpoint)) yield* diagnoseExternalDns(reader);
    }
    const leasePermissions = request.getLeasePermissions(selected, connection.namespace);
    yield* await diagnosePermissions(client, [...getControllerPermissions(selected, namespaces), ...leasePermissions]);
  }

  const all = await Promise.all(
    request.controllers.map((selected) =>
      Array.fromAsync(diagnoseController(selected), (diagnosis) => ({ diagnosis, controller: selected.name }))
    ),
  );
  const findings = [...Map.groupBy(all.flat(), ({ diagnosis }) => diagnosis.message).values()].flatMap((group) =>
    group.slice(0, 1).map(({ diagnosis }) => ({
      ...diagnosis,
      controllers: [...new Set(group.map(({ controller }) => controller))],
    }))
  );
  return { findings: findings.sort((a, b) => compareStrings(a.level, b.level)), unlisted: [...reader.unlisted].sort() };
}
