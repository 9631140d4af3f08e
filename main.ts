import { registry } from "./controllers/registry.ts";
import { main } from "./lib/cli/mod.ts";
import { exitOnSignalIfPidOne } from "./lib/cli/signals.ts";

exitOnSignalIfPidOne();
Deno.exit(await main(Deno.args, registry));
