import assert from "node:assert/strict";
import { runProcess } from "../support/mod.ts";

export async function isInstalled(program: string): Promise<boolean> {
  return (await runProcess(["sh", "-c", 'command -v "$0"', program])).code === 0;
}

/** Resolves to the standard output of a command that must succeed. */
export async function runChecked(...parameters: Parameters<typeof runProcess>): Promise<string> {
  const { code, stdout, stderr } = await runProcess(...parameters);
  assert.equal(code, 0, `${parameters[0].join(" ")}:\n${stdout}${stderr}`);
  return stdout;
}
