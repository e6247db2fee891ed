/** Like `Promise.all`, but a failure is reported only once the rest have ended, so that no work outlives its call. */
export async function allSettled<T>(work: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}
