import { CniError } from '../cni/error.ts';
import { LATEST_VERSION, SUPPORTED_VERSIONS } from '../cni/versions.ts';
import { readDocument } from '../config/document.ts';

/** The answer to VERSION. It echoes the caller's version, and gives ours to a caller that names none. */
export function versionReply(stdin: string): string {
  return `${JSON.stringify({ cniVersion: versionIn(stdin) ?? LATEST_VERSION, supportedVersions: SUPPORTED_VERSIONS })}\n`;
}

function versionIn(stdin: string): string | undefined {
  try {
    const { fields, cniVersion } = readDocument(stdin);
    return fields.get('cniVersion') && cniVersion;
  } catch (error) {
    if (error instanceof CniError) return undefined;
    throw error;
  }
}
