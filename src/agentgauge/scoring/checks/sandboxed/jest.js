// Runs the Jest that is on PATH, and takes the result from its API, not from its exit code or output.
const fs = require('fs');
const path = require('path');
const { stripVTControlCharacters } = require('util');

// Runs before each test file. The code under test shares its globals with the tests.
function guardGlobals() {
  const real = expect;
  const refuseWildcards = (value, seen = new Set()) => {
    if (value === null || typeof value !== 'object' || seen.has(value)) return;
    seen.add(value);
    if (typeof value.asymmetricMatch === 'function') throw new Error('the code gave an object that equals anything');
    const held = value instanceof Map || value instanceof Set ? [...value.values()] : [];
    const fields = Object.values(Object.getOwnPropertyDescriptors(value)).map((field) => field.value);
    [...held, ...fields].forEach((item) => refuseWildcards(item, seen));
  };
  globalThis.expect = Object.assign((value) => (refuseWildcards(value), real(value)), real);
  for (const name of ['expect', 'test', 'it', 'describe']) {
    Object.defineProperty(globalThis, name, { value: globalThis[name], writable: false, configurable: false });
  }
  afterAll(() => {
    for (const matcher of ['toBe', 'toEqual', 'toStrictEqual']) {
      try {
        real(1)[matcher](2);
      } catch {
        continue;
      }
      throw new Error('a test that must fail did not, so the test runner was tampered with');
    }
  });
}

function fail(message) {
  fs.writeSync(2, message);
  process.exit(1);
}

async function main() {
  const job = JSON.parse(fs.readFileSync(0, 'utf8'));
  const [rootDir, scratch] = [process.cwd(), path.dirname(process.cwd())];
  const program = process.env.PATH.split(':').map((folder) => path.join(folder, 'jest')).find(fs.existsSync);
  if (!program) fail('jest is not on PATH; install it with: npm install --global jest');
  const jest = path.resolve(fs.realpathSync(program), '../..');
  const modules = path.dirname(jest);
  const missing = job.requires.find((name) => !fs.existsSync(path.join(modules, name)));
  if (missing) fail(`${missing} is not installed beside Jest, in ${modules}`);
  fs.symlinkSync(modules, path.join(scratch, 'node_modules'));
  fs.writeFileSync(path.join(scratch, 'guard.js'), `(${guardGlobals})();`);
  // Without one in the workspace, Babel would look for a package in the folders above the sandbox.
  fs.writeFileSync(path.join(scratch, 'package.json'), '{}');
  const config = {
    rootDir,
    testRegex: '.',
    cacheDirectory: path.join(scratch, 'cache'),
    setupFilesAfterEnv: [path.join(scratch, 'guard.js')],
    transformIgnorePatterns: ['/node_modules/', `/${path.basename(scratch)}/guard.js$`],
    reporters: [],
    testTimeout: job.timeoutMs, // Jest's own five seconds would fail right code on a busy machine
  };
  const { runCLI } = require(jest);
  const [write, encode, exit] = [fs.writeSync, JSON.stringify, process.exit];
  write(1, 'started\n');

  const options = { config: encode(config), _: job.tests, runTestsByPath: true, runInBand: true, ci: true };
  const { results } = await runCLI({ ...options, silent: true, watchman: false }, [rootDir]);
  const failures = results.testResults.flatMap((file) => {
    const failed = file.testResults.filter((test) => test.status === 'failed');
    const messages = failed.map((test) => `${test.fullName}: ${test.failureMessages[0]}`);
    return file.testExecError ? [file.failureMessage ?? file.testExecError.message, ...messages] : messages;
  });
  const shown = failures.slice(0, 10).map((text) => stripVTControlCharacters(text).split(/\n +at /)[0].slice(0, 2000));
  write(1, `\n${job.seal}${encode({ passed: results.numPassedTests, failed: failures.length, failures: shown })}\n`);
  exit(0);
}

main().catch((error) => fail(String(error)));
