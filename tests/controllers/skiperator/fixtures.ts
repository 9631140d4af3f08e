import assert from "../../support/assert.ts";
import { type Cluster, createRef, type Json } from "../../support/mod.ts";

export const VENDOR_CRDS = ["istio", "istio-extra", "cert-manager", "prometheus-operator"] as const;
export const GATEWAY_NAMESPACE = "istio-gateways";
export const IGNORE_LABELS = { "skiperator.kartverket.no/ignore": "true" };
export const GCP = { auth: { serviceAccount: "web@project.iam.gserviceaccount.com" } };
export const GCP_SETTINGS = {
  kind: "ConfigMap",
  metadata: { namespace: "skiperator-system", name: "gcp-identity-config" },
  data: { workloadIdentityPool: "pool", identityProvider: "provider" },
};

export function buildApplication(namespace: string, spec: Json = {}, name = "web"): Json {
  return {
    apiVersion: "skiperator.kartverket.no/v1alpha1",
    kind: "Application",
    metadata: { namespace, name },
    spec: { image: "registry.test/web:1", port: 8080, ...spec },
  };
}

export function buildGeneration1Application(namespace: string, spec: Json = {}, name = "web"): Json {
  const app = buildApplication(namespace, spec, name);
  return { ...app, metadata: { ...app.metadata, annotations: { "portico/generation": "1" } } };
}

/** Returns a reference to the child of this `kind` whose name is the owner's name followed by `suffix`. */
export const getChildRef = ({ metadata }: Json, kind: string, suffix = ""): Json =>
  createRef(kind, metadata.namespace, metadata.name + suffix);

export const getMainContainer = (deployment: Json): Json => deployment.spec.template.spec.containers[0];

export function buildOwnerReferences({ apiVersion, kind, metadata: { name, uid } }: Json): Json[] {
  return [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }];
}

/** Returns the shared test steps, bound to `cluster`. `build` creates the Application manifests. */
export function bindSteps(cluster: Cluster, build = buildApplication) {
  /** Waits until the status of the current spec matches `expectedStatus` and `message`, and returns the Application. */
  const waitForStatus = (app: Json, expectedStatus: string, message = /./) =>
    cluster.waitFor(app, ({ metadata, status }) => {
      assert.equal(status.application.status, expectedStatus, status.application.message);
      assert.match(status.application.message, message);
      assert.equal(status.observedGeneration ?? metadata.generation, metadata.generation);
    });
  return {
    waitForStatus,
    async deployApplication(spec: Json = {}, namespace?: string, name?: string): Promise<Json> {
      return waitForStatus(await cluster.create(build(await cluster.createNamespace(namespace), spec, name)), "Synced");
    },
    patchSpec: (app: Json, spec: Json) => cluster.patch(app, { spec }),
    scaleDeployment: async (app: Json, replicas: number) =>
      cluster.request(
        "PATCH",
        `${await cluster.getPath(getChildRef(app, "Deployment"))}/scale?fieldManager=autoscaler`,
        { spec: { replicas } },
        { "content-type": "application/merge-patch+json" },
      ),
    listCertificates: ({ metadata }: Json) =>
      cluster.list("Certificate", GATEWAY_NAMESPACE, {
        labelSelector:
          `application.skiperator.no/app-name=${metadata.name},application.skiperator.no/app-namespace=${metadata.namespace}`,
      }),
  };
}

export function buildRouting(namespace: string, spec: Json, name = "paths"): Json {
  return { apiVersion: "skiperator.kartverket.no/v1alpha1", kind: "Routing", metadata: { namespace, name }, spec };
}

export function buildSkipJob(namespace: string, spec: Json = {}, name = "report"): Json {
  const apiVersion = "skiperator.kartverket.no/v1beta1";
  return {
    apiVersion,
    kind: "SKIPJob",
    metadata: { namespace, name },
    spec: { image: "registry.test/job:1", ...spec },
  };
}

export const getCondition = ({ status }: Json, type = "Ready"): Json =>
  status?.conditions?.find((condition: Json) => condition.type === type);

/** Waits until `Ready` describes the current spec, has `status`, and its `reason: message` matches `cause`. */
export function waitForReadyCondition(cluster: Cluster, object: Json, status: string, cause = /./): Promise<Json> {
  return cluster.waitFor(object, (live) => {
    const ready = getCondition(live);
    assert.deepEqual(
      [ready?.observedGeneration, ready?.status],
      [live.metadata.generation, status],
      JSON.stringify(ready),
    );
    assert.match(`${ready.reason}: ${ready.message}`, cause);
  });
}

export const listNames = async (cluster: Cluster, kind: string, namespace: string): Promise<string[]> =>
  (await cluster.list(kind, namespace)).map(({ metadata }) => metadata.name);
