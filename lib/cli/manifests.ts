/** `portico manifests`: prints the objects of an installation. */
import { option } from "../contract/options.ts";
import { getDefaultName, getInstallationLabels } from "../install/identity.ts";
import { getControllerPermissions, getLeasePermissions } from "../install/permissions.ts";
import { buildRoles } from "../install/roles.ts";
import { getWebhookAddress } from "../install/webhook.ts";
import { buildWorkloadObjects, type Workload } from "../install/workload.ts";
import { isDnsLabel, isDnsSubdomain } from "../kube/names.ts";
import type { Manifest } from "../kube/objects.ts";
import { createStringParser, parseImageName, parseNamespaceName } from "../schema/parsers.ts";
import { omitIfEmpty } from "../util/json.ts";
import { VERSION } from "../util/version.ts";
import { formatYaml } from "../util/yaml.ts";
import { defineCommand, type Invocation } from "./command.ts";
import { getLeaseName, isElectionEnabled } from "./leases.ts";
import { print, printError, printJson } from "./output.ts";
import { listSecretVariables, resolvePodSettings } from "./pod_settings.ts";
import { processOptions, runtimeOptions } from "./settings.ts";
import { getFlagName } from "./values.ts";

/**
 * No image is published. The `.invalid` domain cannot be registered, so this name never resolves to a foreign image.
 */
const PLACEHOLDER_IMAGE = `replace-me.invalid/portico:${VERSION}`;
const NOT_FOR_PODS = "Accepted and ignored: a pod uses its service account";

/** The options that configure the output and are not passed to the pod. */
const manifestOptions = {
  namespace: option.custom(parseNamespaceName, {
    default: "portico-system",
    placeholder: "name",
    help: "Where Portico runs",
  }),
  name: option.custom(createStringParser((name) => isDnsLabel(name) && /^[a-z]/.test(name), "a Service's name"), {
    placeholder: "name",
    help: "The installation's name (default: derived from --controllers and --watch-namespace)",
  }),
  image: option.custom(parseImageName, {
    default: PLACEHOLDER_IMAGE,
    placeholder: "image",
    help: "Portico's image. The default is a placeholder",
  }),
  credentialsSecret: option.custom(createStringParser(isDnsSubdomain, "a Secret's name"), {
    default: "portico-credentials",
    placeholder: "name",
    help: "The Secret with the controllers' credentials, keyed by environment variable name",
  }),
  crdsOnly: option.boolean({ help: "Print the CRDs that Portico supplies, and nothing else" }),
  output: option.choice(["yaml", "json"], { default: "yaml", help: "With json, one List" }),
  kubeconfig: option.string({ placeholder: "file", help: NOT_FOR_PODS }),
  context: option.string({ placeholder: "name", help: NOT_FOR_PODS }),
};

const options = { ...manifestOptions, ...runtimeOptions, ...processOptions };
type ManifestsInvocation = Invocation<typeof options>;

async function buildCrds(invocation: ManifestsInvocation): Promise<Manifest[]> {
  const modules = invocation.controllers.flatMap(({ modules }) => modules);
  const webhook = invocation.options.webhookCertDir ? getWebhookAddress(resolveWorkload(invocation)) : undefined;
  return (await Promise.all(modules.map(({ watch }) => watch.install?.crds?.(webhook) ?? []))).flat();
}

function resolveWorkload(invocation: ManifestsInvocation): Workload {
  const { controllers, registry, options: { name, namespace, image, credentialsSecret, watchNamespace } } = invocation;
  const { webhookCertDir: certDir, webhookPort: port } = invocation.options;
  const names = controllers.map(({ name }) => name);
  const includesAll = registry.every(({ watch, inAll }) => inAll === "never" || names.includes(watch.name));
  const converts = controllers.some(({ modules }) => modules.some(({ conversion }) => conversion));
  return {
    name: name ?? getDefaultName(includesAll ? "all" : names, watchNamespace),
    namespace,
    image,
    leaderElection: isElectionEnabled(invocation),
    webhook: certDir && converts ? { port, certDir } : undefined,
    secretVariables: listSecretVariables(invocation, credentialsSecret),
    ...resolvePodSettings(invocation, Object.entries(manifestOptions).map((entry) => getFlagName(...entry))),
  };
}

function buildInstallationRoles(invocation: ManifestsInvocation, workload: Workload): Manifest[] {
  const { watchNamespace, leaderElectionNamespace: namespace = workload.namespace } = invocation.options;
  const permissions = invocation.controllers.flatMap((controller) => [
    ...getControllerPermissions(controller, omitIfEmpty(watchNamespace)),
    ...workload.leaderElection ? getLeasePermissions({ name: getLeaseName(controller, invocation), namespace }) : [],
  ]);
  return buildRoles(permissions, workload);
}

/**
 * Returns a note for each prerequisite of `objects` that the user must provide. Namespaces other than Portico's are
 * never printed, because applying one can remove its labels, and deleting one deletes the users' objects in it.
 */
function listPrerequisites(objects: readonly Manifest[], { namespace, image, secretVariables }: Workload): string[] {
  const others = [...new Set(objects.flatMap(({ metadata }) => metadata.namespace ?? []))]
    .filter((name) => name !== namespace);
  return [
    ...image === PLACEHOLDER_IMAGE ? [`The image ${image} is a placeholder. Set --image`] : [],
    ...others.length > 0 ? [`Roles are created in these namespaces, which must exist: ${others.join(", ")}`] : [],
    ...secretVariables.filter(({ optional }) => !optional)
      .map(({ name, secret }) => `The pods start once Secret ${namespace}/${secret} has the key ${name}`),
  ];
}

function buildInstallation(invocation: ManifestsInvocation): Manifest[] {
  const workload = resolveWorkload(invocation);
  const { name, namespace } = workload;
  const objects = [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } },
    {
      apiVersion: "v1",
      kind: "ServiceAccount",
      metadata: { name, namespace, labels: getInstallationLabels(workload) },
    },
    ...invocation.controllers.flatMap(({ modules, options }) =>
      modules.flatMap(({ watch }) => watch.install?.objects?.(options) ?? [])
    ),
    ...buildInstallationRoles(invocation, workload),
    ...buildWorkloadObjects(workload),
  ];
  for (const note of listPrerequisites(objects, workload)) printError(note);
  return objects;
}

export const manifests = defineCommand({
  name: "manifests",
  summary: "Print the objects of an installation, for kubectl apply",
  options,
  shortFlags: { output: "o", namespace: "n" },
  controllers: "named",
  getMissingSettingPolicy: ({ crdsOnly }) => ({ action: crdsOnly ? "ignore" : "reject", online: false }),
  async run(invocation) {
    const items = invocation.options.crdsOnly ? await buildCrds(invocation) : buildInstallation(invocation);
    if (items.length === 0) printError("Portico supplies no CRDs for these controllers");
    if (invocation.options.output === "json") printJson({ apiVersion: "v1", kind: "List", items });
    else print(items.map(formatYaml).join("---\n"));
    return 0;
  },
});
