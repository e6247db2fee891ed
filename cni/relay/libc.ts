/**
 * The parts of libc that scriptc's standard library lacks, bound by ffi.json. For 64-bit Linux.
 *
 * A Uint8Array reaches C as two arguments, pointer and length, and a number as 32 bits. Where C wants
 * a pointer with other arguments after it, the bytes are first copied to an address below 4 GiB.
 */
declare function cSocket(domain: number, type: number, protocol: number): number;
declare function cSetsockopt(fd: number, level: number, name: number, value: Uint8Array): number;
declare function cConnect(fd: number, address: Uint8Array): number;
declare function cSend(fd: number, bytes: Uint8Array, flags: number): number;
declare function cRead(fd: number, into: Uint8Array): number;
declare function cWrite(fd: number, bytes: Uint8Array): number;
declare function cOpen(path: number, flags: number, mode: number): number;
declare function cClose(fd: number): number;
declare function cFcntl(fd: number, command: number, argument: Uint8Array): number;
declare function cLseek(fd: number, offset: number, whence: number): number;
declare function cMemfdCreate(name: number, flags: number): number;
declare function cDup2(from: number, to: number): number;
declare function cFork(): number;
declare function cPrctl(option: number, argument: number): number;
declare function cGetpid(): number;
declare function cGetppid(): number;
declare function cExecv(path: number, argv: number): number;
declare function cWait(status: Uint8Array): number;
declare function cExit(status: number): void;
declare function cUsleep(microseconds: number): number;
declare function cMmap(
  at: number,
  size: number,
  access: number,
  flags: number,
  fd: number,
  offset: number,
): number;
declare function cMemcpy(to: number, from: Uint8Array): void;

const AF_UNIX = 1;
const SOCK_STREAM = 1;
const SOL_SOCKET = 1;
const SO_RCVTIMEO = 20;
const SO_SNDTIMEO = 21;
const MSG_NOSIGNAL = 0x4000;
const F_SETLK = 6;
const F_WRLCK = 1;
const MFD_CLOEXEC = 1;
const PR_SET_PDEATHSIG = 1;
const SIGKILL = 9;
const PROT_READ_WRITE = 3;
const MAP_PRIVATE_ANONYMOUS = 0x22;
const O_CLOEXEC = 0x80000;
export const O_RDONLY = 0;
export const O_WRONLY = 1;
export const O_CREAT = 0x40;
export const O_APPEND = 0x400;
export const O_NONBLOCK = 0x800;
export const O_NOFOLLOW = process.arch === 'arm64' ? 0x8000 : 0x20000;

/** The status of a child whose program could not be executed, as in a shell. */
const CANNOT_EXECUTE = 127;

// Above the program and its heap, whose start the kernel moves by up to 1 GiB.
let nextLowAddress = 0x70000000;

function lowCopy(bytes: Uint8Array): number {
  const size = Math.ceil(bytes.length / 0x10000) * 0x10000;
  const at = nextLowAddress;
  nextLowAddress += size;
  if (cMmap(at, size, PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS, -1, 0) !== at) throw new Error('out of memory');
  cMemcpy(at, bytes);
  return at;
}

const cString = (text: string): number => lowCopy(Buffer.from(`${text}\0`));

/** A descriptor, or -1. */
export const open = (path: string, flags: number, mode: number): number =>
  cOpen(cString(path), flags | O_CLOEXEC, mode);

/** A file that has no name and takes no disk, or -1. */
export const memoryFile = (): number => cMemfdCreate(cString('whereabouts'), MFD_CLOEXEC);

export function close(fd: number): void {
  cClose(fd);
}

export function rewind(fd: number): void {
  cLseek(fd, 0, 0);
}

export function sleep(ms: number): void {
  cUsleep(ms * 1000);
}

export function exit(status: number): void {
  cExit(status);
}

/** The next bytes: none at the end of the input, undefined after an error, a timeout or an interruption. */
export function readSome(fd: number): Buffer | undefined {
  const chunk = Buffer.alloc(16 * 1024);
  const count = cRead(fd, chunk);
  return count < 0 ? undefined : chunk.subarray(0, count);
}

/** Whether all of it was written. */
export function writeAll(fd: number, bytes: Buffer): boolean {
  let at = 0;
  while (at < bytes.length) {
    const count = cWrite(fd, bytes.subarray(at));
    if (count <= 0) return false;
    at += count;
  }
  return true;
}

/** As writeAll, but a peer that has gone does not raise SIGPIPE. */
export function sendAll(fd: number, bytes: Buffer): boolean {
  let at = 0;
  while (at < bytes.length) {
    const count = cSend(fd, bytes.subarray(at), MSG_NOSIGNAL);
    if (count <= 0) return false;
    at += count;
  }
  return true;
}

/** Bounds each later connect, send and read on the socket. */
export function setSocketTimeout(fd: number, ms: number): void {
  // Zero would mean no limit.
  const bounded = Math.max(1, Math.ceil(ms));
  const timeval = Buffer.alloc(16);
  timeval.writeUInt32LE(Math.floor(bounded / 1000), 0);
  timeval.writeUInt32LE((bounded % 1000) * 1000, 8);
  cSetsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, timeval);
  cSetsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, timeval);
}

/** A connected socket, or -1. While the listener's backlog is full, it waits. */
export function connectUnix(path: string, timeoutMs: number): number {
  const fd = cSocket(AF_UNIX, SOCK_STREAM | O_CLOEXEC, 0);
  if (fd < 0) return -1;
  setSocketTimeout(fd, timeoutMs);
  const address = Buffer.from(`\0\0${path}\0`);
  address.writeUInt16LE(AF_UNIX, 0);
  if (cConnect(fd, address) === 0) return fd;
  cClose(fd);
  return -1;
}

/** Locks one byte of the file until it is closed or this process ends, unless another process has it. */
export function tryLockByte(fd: number, offset: number): boolean {
  const flock = Buffer.alloc(32);
  flock.writeUInt16LE(F_WRLCK, 0);
  flock.writeUInt32LE(offset, 8);
  flock.writeUInt32LE(1, 16);
  return cFcntl(fd, F_SETLK, flock) === 0;
}

/** Becomes the program, keeping the environment. Returns only if it cannot be executed. */
export function exec(path: string, args: string[]): void {
  const argv = Buffer.alloc((args.length + 2) * 8);
  const program = cString(path);
  argv.writeUInt32LE(program, 0);
  args.forEach((arg, index) => {
    argv.writeUInt32LE(cString(arg), (index + 1) * 8);
  });
  cExecv(program, lowCopy(argv));
}

/** Runs the program, which the kernel kills if this process dies. Its exit status, or 128 plus its signal. */
export function runBound(path: string, stdin: number, stdout: number): number {
  const parent = cGetpid();
  const child = cFork();
  if (child < 0) return CANNOT_EXECUTE;
  if (child === 0) {
    cPrctl(PR_SET_PDEATHSIG, SIGKILL);
    // The parent may have died before the line above took effect.
    if (cGetppid() === parent && cDup2(stdin, 0) === 0 && cDup2(stdout, 1) === 1) exec(path, []);
    cExit(CANNOT_EXECUTE);
  }
  const status = Buffer.alloc(4);
  if (cWait(status) !== child) return CANNOT_EXECUTE;
  const signal = status.readUInt8(0) & 0x7f;
  return signal === 0 ? status.readUInt8(1) : 128 + signal;
}
