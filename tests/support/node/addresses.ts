/** The node's addresses. They exist only in its network namespace. */
export const NODE_NAME = "node";
export const NODE_ADDRESS = "10.77.0.1";
export const POD_CIDR = "10.244.0.0/24";
/** The same range as the control plane's `--service-cluster-ip-range`. */
export const SERVICE_CIDR = "10.96.0.0/16";
export const API_SERVICE_ADDRESS = "10.96.0.1";
export const REGISTRY_HOST = "registry.example.com";
export const REGISTRY_PORT = 5000;
export const AGENT_PORT = 5001;
