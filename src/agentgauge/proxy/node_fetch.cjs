// Makes fetch use HTTPS_PROXY in versions of Node that do not know NODE_USE_ENV_PROXY.
if (globalThis.fetch && !process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
  const DISPATCHER = Symbol.for("undici.globalDispatcher.1");
  const builtIn = globalThis.fetch;
  let isSet = false;

  function connect({ hostname, port, protocol, servername }, done) {
    const proxy = new URL(process.env.HTTPS_PROXY);
    const isSecure = protocol === "https:";
    const path = `${hostname.includes(":") ? `[${hostname}]` : hostname}:${port || (isSecure ? 443 : 80)}`;
    require("http")
      .request({ host: proxy.hostname, port: proxy.port, method: "CONNECT", path, agent: false })
      .once("error", done)
      .once("connect", (_, socket) => {
        socket.setNoDelay(true);
        if (!isSecure) return done(null, socket);
        const secure = require("tls").connect({ socket, host: hostname, servername: servername || undefined });
        secure.once("error", done).once("secureConnect", () => done(null, secure.off("error", done)));
      })
      .end();
  }

  globalThis.fetch = function fetch(...args) {
    if (!isSet) {
      isSet = true;
      new Headers(); // loads Node's copy of undici, which sets the dispatcher
      const current = globalThis[DISPATCHER];
      if (current?.constructor.name === "Agent") globalThis[DISPATCHER] = new current.constructor({ connect });
    }
    return builtIn(...args);
  };
}
