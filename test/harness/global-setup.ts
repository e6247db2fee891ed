import type { TestProject } from 'vitest/node';
import { build } from './build.ts';
import type { Access } from './client.ts';
import { startControlPlane } from './control-plane.ts';

declare module 'vitest' {
  interface ProvidedContext {
    access: Access;
  }
}

export default async function setup(project: TestProject) {
  console.error('Building, and starting etcd and kube-apiserver');
  const [controlPlane] = await Promise.all([startControlPlane(), build()]);
  project.provide('access', controlPlane.cluster.access);
  project.onTestsRerun(build);
  return controlPlane.stop;
}
