import { VERSION } from "../util/version.ts";
import { defineCommand } from "./command.ts";
import { print } from "./output.ts";

export const version = defineCommand({
  name: "version",
  summary: "Print the version",
  options: {},
  controllers: "none",
  run() {
    print(`portico ${VERSION} (Deno ${Deno.version.deno}, ${Deno.build.target})\n`);
    return Promise.resolve(0);
  },
});
