/** The CRDs' counts are 32-bit, and an IPv6 range has more addresses than that. */
export const asInt32 = (count: bigint): number => Math.min(Number(count), 2 ** 31 - 1);
