import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { run } from '../commands.ts';

export const IMAGE = 'localhost/whereabouts-ts:e2e';
export const EARLIER_IMAGE = 'localhost/whereabouts-ts:0.1';
export const BUSYBOX_IMAGE = 'localhost/busybox:e2e';

const BUSYBOX = `FROM scratch
COPY busybox /bin/busybox
RUN ["/bin/busybox", "--install", "/bin"]
CMD ["sleep", "2147483647"]
`;

// buildah writes under /etc/cni and /var/lib even when it needs no network, so it gets its own.
const BUILD = `set -e
mkdir "$1/etc" "$1/work" "$1/lib"
mount -t overlay overlay -o "lowerdir=/etc,upperdir=$1/etc,workdir=$1/work" /etc
mount --bind "$1/lib" /var/lib
node release/image.ts --engine buildah --from-dist --tag ${IMAGE}
buildah push --quiet ${IMAGE} "docker-archive:$1/whereabouts.tar:${IMAGE}"
if [ "$2" ]; then
  (cd "$2" && node release/image.ts --engine buildah --from-dist --tag ${EARLIER_IMAGE})
  buildah push --quiet ${EARLIER_IMAGE} "docker-archive:$1/earlier.tar:${EARLIER_IMAGE}"
fi
cp "$(command -v busybox)" "$1/busybox/"
buildah build --quiet --isolation chroot --tag ${BUSYBOX_IMAGE} "$1/busybox"
buildah push --quiet ${BUSYBOX_IMAGE} "docker-archive:$1/busybox.tar:${BUSYBOX_IMAGE}"`;

/** Builds the product's image and one for test pods, and returns their archives. `earlier` is a built release. */
export async function buildImages(dir: string, earlier = '') {
  const images = join(dir, 'images');
  mkdirSync(join(images, 'busybox'), { recursive: true });
  writeFileSync(join(images, 'busybox', 'Containerfile'), BUSYBOX);
  await run('unshare', ['--mount', 'sh', '-c', BUILD, 'sh', images, earlier]);
  return ['busybox', 'whereabouts', ...(earlier ? ['earlier'] : [])].map((name) =>
    join(images, `${name}.tar`),
  );
}
