//! The programs that start other programs, each with the flags that its own help or source gives.
//!
//! A flag that takes a value ends in `=`. A word after that says what the value means to us.

use mcpblame_record::registry::Registry::{self, Npm, Nuget, Pypi};

use Role::*;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It installs the package that it is given, and runs that.
    Fetches(Registry),
    /// It runs a file, a module or a program that is here already.
    Runs,
    /// It runs the command that follows this many operands of its own.
    Prefix(usize),
    /// The same, in another system.
    Remote(usize),
    Image,
    /// It goes into a container that something else describes.
    Container,
    /// It leads to a server that the command does not name.
    Opaque,
}

pub(super) struct Launcher {
    names: &'static str,
    /// The words that may follow its name. An empty one needs none.
    pub(super) verbs: &'static [(&'static str, Role)],
    flags: &'static str,
    /// It is the same for a flag that is not listed.
    pub(super) takes_values: bool,
}

const UV: &str = "--from=PACKAGE -w=BESIDE --with=BESIDE --with-editable=BESIDE \
    --with-requirements=BESIDE --directory=FOLDER --project=FOLDER -m=MODULE --module=MODULE \
    -c=LOCK --constraints=LOCK --constraint=LOCK --exclude-newer=LOCK \
    -C= -P= -b= -f= -i= -p= --allow-insecure-host= --build-constraints= --cache-dir= --color= \
    --config-file= --config-setting= --config-settings-package= --default-index= --env-file= \
    --exclude-newer-package= --extra= --extra-index-url= --find-links= --fork-strategy= --group= \
    --index= --index-strategy= --index-url= --keyring-provider= --link-mode= --no-binary-package= \
    --no-build-isolation-package= --no-build-package= --no-editable-package= --no-extra= \
    --no-group= --no-sources-package= --only-group= --overrides= --package= --prerelease= \
    --prerelease-package= --python= --python-platform= --python-preference= --refresh-package= \
    --reinstall-package= --resolution= --torch-backend= --upgrade-group= --upgrade-package= \
    -U -n -q -s -v --active --all-extras --all-groups --all-packages --compile-bytecode --exact \
    --frozen --gui-script --isolated --lfs --locked --managed-python --native-tls --no-binary \
    --no-build --no-build-isolation --no-cache --no-config --no-default-groups --no-dev \
    --no-editable --no-env-file --no-index --no-managed-python --no-progress --no-project \
    --no-python-downloads --no-require-build-hashes --no-sources --no-sync --offline --only-dev \
    --preview --quiet --refresh --reinstall --require-build-hashes --script --system-certs \
    --upgrade --verbose";
const PIPX: &str = "--spec=PACKAGE --with=BESIDE -i= --backend= --cooldown= --fetch-python= \
    --index-url= --pip-args= --python= --python-args= -e -q -v --editable --fetch-missing-python \
    --global --no-cache --no-path-check --path --pypackages --quiet --refresh --skip-maintenance \
    --system-site-packages --verbose";
const NPM: &str = "-p=PACKAGE --package=PACKAGE -c=CODE --call=CODE -C=FOLDER --prefix=FOLDER \
    --before=LOCK -w= --ca= --cache= --cafile= --globalconfig= --https-proxy= --loglevel= \
    --node-options= --noproxy= --omit= --proxy= --reg= --registry= --scope= --script-shell= \
    --userconfig= --workspace= -d -f -g -q -s -y --audit --color --engine-strict --force \
    --foreground-scripts --fund --global --ignore-existing --ignore-scripts --include-workspace-root \
    --install-links --json --legacy-peer-deps --no --no-install --no-update-notifier --offline \
    --prefer-dedupe --prefer-offline --prefer-online --progress --quiet --silent --strict-peer-deps \
    --strict-ssl --timing --update-notifier --verbose --workspaces --yes";
const PNPM: &str = "--package=PACKAGE -c=CODE --shell-mode=CODE -C=FOLDER --dir=FOLDER -F= \
    --allow-build= --cpu= --env-file= --filter= --http-proxy= --https-proxy= --libc= --loglevel= \
    --no-proxy= --npmrc-auth-file= --os= --registry= --reporter= --state-dir= --store-dir= \
    --userconfig= -r -s -w -y --color --ignore-workspace --no-progress --silent --use-stderr --yes";
const YARN: &str = "-p=PACKAGE --package=PACKAGE --cwd=FOLDER -q -s --quiet --silent";
const BUN: &str = "-p=PACKAGE --package=PACKAGE --cwd=FOLDER -e=CODE --eval=CODE -c= -r= --ca= \
    --cafile= --config= --env-file= --minimum-release-age= --preload= --registry= -b -y --bun \
    --ignore-scripts --no-install --silent --trust --use-bundled-ca --use-openssl-ca \
    --use-system-ca --verbose --yes";
const DOTNET: &str = "--project=FOLDER -c= -v= --add-source= --configfile= --configuration= \
    --source= --verbosity= --version= -y --allow-roll-forward --interactive --prerelease --yes";
const NODE: &str = "-e=CODE --eval=CODE -p=CODE --print=CODE -C= -r= --conditions= --env-file= \
    --experimental-loader= --import= --loader= --require= --title= --tsconfig=";
const DENO: &str = "-c= --cert= --config= --import-map= --location= --lock= --seed= -A -q -r \
    --allow-all --allow-env --allow-ffi --allow-net --allow-read --allow-run --allow-sys \
    --allow-write --no-check --no-config --no-lock --no-prompt --quiet --reload";
/// Of the engine itself, and the switches of `run` in Docker and Podman.
const ENGINE: &str = "--pull=PULL -D -P -T -d -i -q -t --debug --detach --disable-content-trust \
    --env-host --http-proxy --init --interactive --no-deps --no-healthcheck --no-hosts \
    --oom-kill-disable --passwd --privileged --publish-all --quiet --read-only --read-only-tmpfs \
    --remote --replace --rm --rmi --sig-proxy --tls --tls-verify --tlsverify --tty \
    --unsetenv-all --use-api-socket";
const ENGINE_VERBS: &[(&str, Role)] = &[
    ("run", Image),
    ("container run", Image),
    ("exec", Container),
    ("container exec", Container),
    ("compose run", Container),
    ("compose exec", Container),
    ("mcp gateway run", Container),
];
const SSH: &str = "-B= -D= -E= -F= -I= -J= -L= -O= -P= -R= -S= -W= -b= -c= -e= -i= -l= -m= -o= \
    -p= -w= -4 -6 -A -C -T -X -Y -a -n -q -t -v -x";
const WSL: &str = "-d= --distribution= --distribution-id= -u= --user= --cd= --shell-type= -e \
    --exec --system ~";
const ENV: &str = "-C=FOLDER --chdir=FOLDER -S=LINE --split-string=LINE -P= -u= --unset= - -i -v \
    --debug --ignore-environment";

const fn row(
    names: &'static str,
    verbs: &'static [(&'static str, Role)],
    flags: &'static str,
) -> Launcher {
    Launcher { names, verbs, flags, takes_values: false }
}

/// A tool that is not here is still seen through, if a `--` parts it from a launcher that is.
#[rustfmt::skip]
const LAUNCHERS: &[Launcher] = &[
    row("uvx", &[("", Fetches(Pypi))], UV),
    row("uv", &[("tool run", Fetches(Pypi)), ("run", Runs)], UV),
    row("pipx", &[("run", Fetches(Pypi))], PIPX),
    Launcher { takes_values: true, ..row("npx", &[("", Fetches(Npm))], NPM) },
    row("npm", &[("exec", Fetches(Npm)), ("x", Fetches(Npm)), ("run", Runs), ("start", Runs)], NPM),
    row("pnpx pnx", &[("", Fetches(Npm))], PNPM),
    row("pnpm", &[("dlx", Fetches(Npm)), ("exec", Runs), ("run", Runs), ("start", Runs), ("", Runs)], PNPM),
    row("yarn", &[("dlx", Fetches(Npm)), ("exec", Runs), ("run", Runs), ("start", Runs), ("", Runs)], YARN),
    row("bunx", &[("", Fetches(Npm))], BUN),
    row("bun", &[("x", Fetches(Npm)), ("run", Runs), ("start", Runs), ("", Runs)], BUN),
    row("dnx", &[("", Fetches(Nuget))], DOTNET),
    row("dotnet", &[("dnx", Fetches(Nuget)), ("tool exec", Fetches(Nuget)), ("tool run", Runs), ("run", Runs), ("exec", Runs), ("", Runs)], DOTNET),

    row("node nodejs ts-node tsx", &[("", Runs)], NODE),
    row("deno", &[("run", Runs), ("x", Runs), ("", Runs)], DENO),
    row("python py", &[("", Runs)], "-m=MODULE -c=CODE -W= -X= -B -E -I -O -P -S -s -u"),
    row("poetry", &[("run", Runs)], "-C=FOLDER --directory=FOLDER -P=FOLDER --project=FOLDER"),
    row("fastmcp mcp", &[("run", Runs), ("dev", Runs)], "--project=FOLDER -p= -t= --host= --port= --python= --transport= --with="),
    row("java", &[("", Runs)], "-cp= -classpath= --class-path= -p= --module-path= -jar"),
    row("cargo go", &[("run", Runs)], "-C=FOLDER -p= --bin= --features= --manifest-path= --package="),
    row("php ruby", &[("", Runs)], "-e=CODE -I= -c= -d= -r="),

    Launcher { takes_values: true, ..row("docker podman", ENGINE_VERBS, ENGINE) },
    row("wsl", &[("", Remote(0))], WSL),
    row("ssh", &[("", Remote(1))], SSH),
    row("kubectl", &[("exec", Remote(1))], "-c= -n= --container= --context= --kubeconfig= --namespace= -i -q -t --quiet --stdin --tty"),

    row("env", &[("", Prefix(0))], ENV),
    row("conda mamba micromamba", &[("run", Prefix(0))], "-n= -p= --name= --prefix= --cwd=FOLDER --live-stream --no-capture-output"),
    row("exec nohup busybox cross-env", &[("", Prefix(0))], "-a= -c -l"),
    row("nice", &[("", Prefix(0))], "-n= --adjustment="),
    row("stdbuf", &[("", Prefix(0))], "-e= -i= -o= --error= --input= --output="),
    row("timeout", &[("", Prefix(1))], "-k= -s= --kill-after= --signal= -v --foreground --preserve-status"),
    row("sudo", &[("", Prefix(0))], "-D=FOLDER -g= -u= --group= --user= -E -H -i -n --preserve-env"),
    row("op", &[("run", Prefix(0))], "--account= --env-file= --environment= --no-masking"),
    row("doppler", &[("run", Prefix(0))], "--command=LINE -c= -p= -t= --config= --project= --token= --preserve-env --silent"),
    row("direnv", &[("exec", Prefix(1))], ""),
    row("asdf", &[("exec", Prefix(0))], ""),
    row("dotenv mise nc ncat nix socat", &[("", Opaque)], ""),
];

impl Launcher {
    pub(super) fn named(name: &str) -> Option<&'static Self> {
        LAUNCHERS.iter().find(|it| it.names.split(' ').any(|own| own == name))
    }

    /// `Some(None)` for a switch. For a flag with a value, what that means to us, or else nothing.
    pub(super) fn flag(&self, name: &str) -> Option<Option<&'static str>> {
        self.flags.split_whitespace().find_map(|flag| match flag.split_once('=') {
            Some((own, meaning)) => (own == name).then_some(Some(meaning)),
            None => (flag == name).then_some(None),
        })
    }

    pub(super) fn can(&self, wanted: impl Fn(Role) -> bool) -> bool {
        self.verbs.iter().any(|it| wanted(it.1))
    }
}
