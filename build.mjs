// Builds dist/: one executable that holds a Node.js runtime and all four programs, and the relay.
// The main script only picks a program. Each program, and each library that the plugin seldom needs,
// is an asset: it is not even read unless it is asked for.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import * as esbuild from 'esbuild';
import { compileRelay } from './cni/relay/compile.mjs';

const PLUGIN = 'cni';
/** The name that the executable is invoked by, and the program that it then is. Any other name is the plugin. */
const PROGRAMS = {
  'install-cni': 'install-cni',
  'whereabouts-operator': 'operator',
  whereaboutsctl: 'ctl',
  'kubectl-whereabouts': 'ctl',
};
const LIBRARIES = ['@kubernetes/client-node', 'socks', 'yaml'];

if (Number.parseInt(process.versions.node) < 24) {
  console.error(`Node.js ${process.version} is too old to build with: "npm run build" uses the pinned one.`);
  process.exit(1);
}
const require = createRequire(import.meta.url);
process.chdir(import.meta.dirname);
const CACHE = join(process.cwd(), '.cache/build');
for (const folder of ['dist', CACHE]) fs.mkdirSync(folder, { recursive: true });

// Progress goes to stderr: the stdout of "npm pack" is the name of the tarball.
const say = (text) => console.error(text);

function digest(...parts) {
  const hash = createHash('sha256');
  for (const part of parts) hash.update(part).update('\0');
  return hash.digest('hex');
}

const TOOLCHAIN = digest(process.version, process.arch, fs.readFileSync('build.mjs'));

/** Has `make` write a file beside `output` and renames it, unless `output` was made from the same `key`. */
async function refresh(output, key, make) {
  const stamp = join(CACHE, `${output.replaceAll('/', '-')}.key`);
  if (fs.existsSync(output) && fs.existsSync(stamp) && fs.readFileSync(stamp, 'utf8') === key) return;
  const started = performance.now();
  const draft = join(process.cwd(), `${output}.${process.pid}.tmp`);
  try {
    fs.rmSync(stamp, { force: true });
    if ((await make(draft)) === false) return fs.rmSync(output, { force: true });
    fs.renameSync(draft, output);
    fs.writeFileSync(stamp, key);
  } finally {
    fs.rmSync(draft, { force: true });
  }
  if (output.startsWith('dist/')) say(`built ${output} in ${Math.round(performance.now() - started)} ms`);
}

/** Evaluates an asset as a CommonJS module, once. Assets reach it as `loadAsset`. */
const LOADER = `
const loadedAssets = new Map();
function loadAsset(name) {
  if (!loadedAssets.has(name)) {
    const { getAsset, getRawAsset } = require('node:sea');
    const module = { exports: {} };
    loadedAssets.set(name, module);
    const cachedData = ['${PLUGIN}', 'yaml'].includes(name) ? new Uint8Array(getRawAsset(name + '.cache')) : undefined;
    const script = new (require('node:vm').Script)(getAsset(name, 'utf8'), { filename: name, cachedData });
    script.runInThisContext()(module, module.exports, require, loadAsset, __filename, __dirname);
  }
  return loadedAssets.get(name).exports;
}`;
const asAsset = (code) =>
  `(function (module, exports, require, loadAsset, __filename, __dirname) {${code}\n})`;

/** V8's code for an asset, so that a direct call compiles nothing. It holds the functions that `compile` compiled. */
async function codeCache(name, source, compile) {
  const output = `.cache/build/${name}.cache`;
  await refresh(output, digest(TOOLCHAIN, source), (draft) =>
    fs.writeFileSync(draft, compile(source).createCachedData()),
  );
  return [`${name}.cache`, fs.readFileSync(output)];
}

function compileWhole(source) {
  setFlagsFromString('--no-lazy');
  const script = new Script(source);
  // V8 refuses code that was saved under other flags than its own.
  setFlagsFromString('--lazy');
  return script;
}

/** Only what parsing a kubeconfig needs: the rest of the library would cost more to load than it saves. */
function compileYamlParser(source) {
  const script = new Script(source);
  const module = { exports: {} };
  script.runInThisContext()(module, module.exports, require);
  const sample = `# comment\nlist:\n- plain: text\n  map:\n    double: "text"\n    single: 'text'\nflow: {}\n`;
  module.exports
    .parseAllDocuments(sample, { schema: 'failsafe', customTags: ['null'], merge: true })[0]
    .toJS();
  return script;
}

const librariesAsAssets = {
  name: 'libraries-as-assets',
  setup(build) {
    const filter = new RegExp(`^(${LIBRARIES.join('|')})$`);
    build.onResolve({ filter }, ({ path }) => ({ path, namespace: 'asset' }));
    build.onLoad({ filter, namespace: 'asset' }, ({ path }) => ({
      contents: `module.exports = loadAsset(${JSON.stringify(path)});`,
    }));
  },
};

async function bundle(options) {
  const { outputFiles } = await esbuild.build({
    bundle: true,
    write: false,
    // Names stay, so that a stack trace in a log can be read.
    minifyWhitespace: true,
    minifySyntax: true,
    platform: 'node',
    format: 'cjs',
    target: 'node24',
    // A single executable cannot import(); this turns it into a require() made at the same moment.
    supported: { 'dynamic-import': false },
    // One character outside ASCII would double the memory that V8 keeps a script's text in.
    charset: 'ascii',
    legalComments: 'eof',
    logLevel: 'warning',
    ...options,
  });
  return outputFiles[0].text;
}

async function libraryAsset(name) {
  const output = `.cache/build/${name.replaceAll('/', '-')}.cjs`;
  await refresh(output, digest(TOOLCHAIN, fs.readFileSync('package-lock.json')), async (draft) => {
    const stdin = { contents: `module.exports = require('${name}');`, resolveDir: process.cwd() };
    fs.writeFileSync(draft, asAsset(await bundle({ stdin, minifyIdentifiers: true, keepNames: true })));
  });
  return [name, fs.readFileSync(output, 'utf8')];
}

async function programAsset(folder) {
  const entryPoints = [`${folder}/main.ts`];
  return [folder, asAsset(`'use strict';${await bundle({ entryPoints, plugins: [librariesAsAssets] })}`)];
}

const mainScript = (programs) => `'use strict';${LOADER}
loadAsset(new Map(${JSON.stringify(programs)}).get(process.argv0.split('/').pop()) ?? '${PLUGIN}');`;

/** This Node.js without its symbols, a seventh of its size. Stripping after packing would break the file. */
async function runtime() {
  const output = '.cache/build/node';
  await refresh(output, digest(process.version, process.arch), (draft) => {
    try {
      execFileSync('strip', ['-o', draft, process.execPath], { stdio: 'ignore' });
    } catch {
      say('no working "strip" on PATH: the executable keeps its symbols');
      fs.copyFileSync(process.execPath, draft);
    }
  });
  return join(process.cwd(), output);
}

async function pack(output, main, assets) {
  // pkg's command line would download a runtime; this entry point takes ours.
  const { default: sea } = require('@yao-pkg/pkg/lib-es5/sea.js');
  require('@yao-pkg/pkg/lib-es5/log.js').log.info = () => {};
  const folder = fs.mkdtempSync(join(CACHE, 'pack-'));
  const save = (name, text) => {
    const path = join(folder, name.replaceAll('/', '-'));
    fs.writeFileSync(path, text);
    return path;
  };
  try {
    await sea(save('whereabouts.cjs', main), {
      nodePath: await runtime(),
      targets: [
        {
          nodeRange: 'node24',
          platform: process.platform.replace('darwin', 'macos'),
          arch: process.arch,
          output,
        },
      ],
      signature: true,
      seaConfig: {
        useCodeCache: true,
        // The caller's NODE_OPTIONS are meant for some other program.
        execArgvExtension: 'none',
        // Otherwise this signal would open a debugger's port, on the host's network.
        execArgv: ['--disable-sigusr1'],
        assets: Object.fromEntries(assets.map(([name, text]) => [name, save(name, text)])),
      },
    });
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

async function buildExecutable() {
  const programs = Object.entries(PROGRAMS);
  const folders = [...new Set([PLUGIN, ...programs.map(([, folder]) => folder)])];
  const main = mainScript(programs);
  const assets = await Promise.all([...folders.map(programAsset), ...LIBRARIES.map(libraryAsset)]);
  const sources = new Map(assets);
  assets.push(await codeCache(PLUGIN, sources.get(PLUGIN), compileWhole));
  assets.push(await codeCache('yaml', sources.get('yaml'), compileYamlParser));
  const key = digest(TOOLCHAIN, main, ...assets.flat());
  await refresh('dist/whereabouts', key, (draft) => pack(draft, main, assets));
  for (const [name] of programs) {
    const draft = `dist/${name}.${process.pid}.tmp`;
    fs.symlinkSync('whereabouts', draft);
    fs.renameSync(draft, `dist/${name}`);
  }
}

async function buildRelay() {
  const own = fs.globSync('cni/relay/**/*.*').sort();
  const { metafile } = await esbuild.build({
    entryPoints: own.filter((path) => /(?<!\.d)\.ts$/.test(path)),
    bundle: true,
    write: false,
    metafile: true,
    outdir: CACHE,
    platform: 'node',
    format: 'esm',
    packages: 'external',
    logLevel: 'error',
  });
  const sources = [...own, ...Object.keys(metafile.inputs).sort(), 'node_modules/scriptc/package.json'];
  const key = digest(process.arch, ...sources.map((path) => fs.readFileSync(path)));
  await refresh('dist/whereabouts-relay', key, compileRelay);
}

// In turn, because pkg changes the working directory while it runs.
await buildRelay();
await buildExecutable();
