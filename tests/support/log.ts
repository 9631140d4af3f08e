import { createLog } from "../../lib/telemetry/log.ts";

export const silentLog = createLog({ level: "error", format: "text", write: () => {} });
