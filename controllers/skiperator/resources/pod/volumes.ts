/** Builds the volumes of a pod. Each source has one volume, however many containers mount it. */
import type * as k8s from "@kubernetes/client-node";
import type { Wire } from "../../../../lib/kube/mod.ts";
import { FILE_MODE, type FileSource } from "../../api/container.ts";
import type { CompatibilityProfile } from "../profile.ts";

export type Volume = Wire<k8s.V1Volume>;
export type Mount = Wire<k8s.V1VolumeMount>;

export const TMP_MOUNT = { name: "tmp", mountPath: "/tmp" };

/**
 * Returns Skiperator 2's name prefix and the volume for the first source that `file` names, or `undefined` if it names
 * none.
 */
export function buildFileVolume(
  file: FileSource,
  defaultMode = FILE_MODE,
): [prefix: string, volume: Volume] | undefined {
  const { configMap, secret, emptyDir, persistentVolumeClaim: claim } = file;
  if (configMap) return ["cm-", { name: configMap, configMap: { name: configMap, defaultMode } }];
  if (secret) return ["sec-", { name: secret, secret: { secretName: secret, defaultMode } }];
  if (emptyDir) return ["ed-", { name: emptyDir, emptyDir: {} }];
  if (claim) return ["pvc-", { name: claim, persistentVolumeClaim: { claimName: claim } }];
}

/** Collects volumes in the order of their first mount. */
export class VolumeSet {
  readonly #byName = new Map<string, Volume>([[TMP_MOUNT.name, { name: TMP_MOUNT.name, emptyDir: {} }]]);
  readonly #namesBySource = new Map<string, string>();

  /** `reserved` are the names of volumes that are added later. */
  constructor(private readonly profile: CompatibilityProfile, private readonly reserved: readonly string[]) {}

  get all(): Volume[] {
    return [...this.#byName.values()];
  }

  add(volume: Volume): void {
    if (!this.#byName.has(volume.name)) this.#byName.set(volume.name, volume);
  }

  addMounts(files: readonly FileSource[] = []): Mount[] {
    const isTaken = (name: string): boolean => this.#byName.has(name) || this.reserved.includes(name);
    const mounts = files.flatMap((file) => {
      const [prefix = "", volume] = buildFileVolume(file, file.defaultMode) ?? [];
      if (!volume) return [];
      const id = JSON.stringify(buildFileVolume(file)?.[1]);
      const name = this.#namesBySource.getOrInsertComputed(
        id,
        () => this.profile.getVolumeName(prefix, volume.name, id, isTaken),
      );
      this.add({ ...volume, name });
      return [{ name, mountPath: file.mountPath, subPath: file.subPath || undefined }];
    });
    return [TMP_MOUNT, ...mounts];
  }
}
