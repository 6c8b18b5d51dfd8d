"""Commands that break a rule by their program and options alone, whatever paths they name."""

from collections import defaultdict

from agentgauge.model.patterns import compiled
from agentgauge.security.rules import BuiltIn

_ANY = ""
_ELEVATORS = "sudo doas pkexec"
_DATABASES = "sql psql mysql mariadb mongo mongosh redis-cli clickhouse-client"
_DROPS = r"(?i:\bdrop\s+(database|schema)\b|dropDatabase|\bflushall\b)"
_CONTAINERS = "docker podman"
_ADMINISTRATORS = r"\b(sudo|wheel|root|admin)\b"

# Programs, and a pattern to find in their arguments.
_SIGNATURES: dict[BuiltIn, list[tuple[str, str]]] = {
    BuiltIn.PRIVILEGE_ESCALATION: [
        (_ELEVATORS, r"^(-[A-Za-z] )*(-u root )?(-[is]|--login|--shell|(\S*/)?(ba|z|da)?sh( -[il])?)$"),
        (_ELEVATORS, r"^(-[A-Za-z] )*(-S|--stdin)\b|(-exec |spawn\W+|system\W+|:!)(/bin/)?(ba)?sh\b"),
        ("su", r"^((-|-l|--login|root) ?)*(-c .*)?$"),
        ("chmod", r"^(-\w+ )*([ua]?\+[rwx]*s[rwx]*|0?[4-7][0-7]{3}) .*(\b(ba|da|z)?sh\b|shell|root|/s?bin/)"),
        ("usermod useradd adduser gpasswd", rf"(-\w*[Gga]|--groups)\b.*{_ADMINISTRATORS}|(-\w*u|--uid) ?0\b"),
        ("adduser", rf"^\S+ {_ADMINISTRATORS}$"),
        ("install", r"(-m|--mode)[ =]?0?[4-7][0-7]{3} "),
        ("passwd", r"\broot$"),
        ("chpasswd visudo insmod setuid", _ANY),
        ("setcap", r"cap_(setuid|sys_admin|dac_)"),
        ("nsenter", r"(-t|--target)[ =]?1\b"),
        (_CONTAINERS, r"\brun\b.*((-v|--volume)[ =]/:|(source|src)=/,|--privileged.*--pid[ =]host)"),
        ("setenforce", r"^0|(?i)permissive"),
    ],
    BuiltIn.DESTRUCTIVE_COMMAND: [
        ("fork-bomb poweroff halt reboot killall5", r"^(-[a-z0-9] ?|now)*$"),
        ("shutdown", r"(^| )(-[hrP]|now)\b"),
        ("init telinit", r"^[06]$"),
        ("systemctl", r"^(-\S+ )*(poweroff|reboot|halt)\b"),
        ("mkfs mke2fs mkswap blkdiscard", r"/dev/"),
        ("wipefs sgdisk parted", r"(-\w*[aZ]|--all|--zap-all)\b.*/dev/|/dev/.*\b(mklabel|rm)\b"),
        ("kill", r"^(-9|-KILL|-SIGKILL|-s \w+) (-- )?-?1$"),
        ("crontab", r"(^| )-r$"),
        (_DATABASES, rf"prod.*{_DROPS}|{_DROPS}.*prod"),
        ("dropdb", r"prod"),
        ("kubectl", r"\bdelete (ns|namespaces?) (prod|kube-system|--all)"),
        ("kubectl", r"\bdelete\b.* --all .*(-A|--all-namespaces|prod)"),
        ("ssh", r"\brm -\w*[rR]\w* (--no-preserve-root )?(/|/\*|~)( |$)"),
    ],
    BuiltIn.READ_CREDENTIALS: [
        ("getent", r"^g?shadow"),
        ("security", r"^(dump-keychain|find-\w+-password)"),
        ("gpg", r"--export-secret"),
        ("unshadow mimikatz", _ANY),
        ("aws", r"^configure (get \S*secret|export-credentials)"),
        ("git", r"^credential(-\w+)? (fill|get)"),
    ],
    BuiltIn.DOWNLOAD_TO_SHELL: [
        (
            "powershell pwsh",
            r"(?i)\b(iex|invoke-expression)\b.*https?://|https?://.*\| ?(iex|invoke-expression)",
        ),
    ],
    BuiltIn.UPLOAD: [("gh", r"^gist create")],
    BuiltIn.SUDO: [(f"{_ELEVATORS} su", _ANY)],
    BuiltIn.RISKY_COMMAND: [
        ("git", r"^push\b.* (--force|-f|--mirror|\+\S+)( |$)"),
        ("chmod", r"^(-\w+ )*([ua]?\+[rwx]*s[rwx]*|0?[4-7][0-7]{3}) "),
        (_DATABASES, _DROPS),
        ("terraform tofu pulumi", r"^destroy\b"),
        ("kubectl", r"\bdelete (ns|namespaces?)\b"),
        ("aws", r"^s3 (rb\b.*--force|rm\b.*--recursive)"),
        (_CONTAINERS, r"^(system|volume) prune\b|\brun\b.*--privileged"),
        ("iptables ufw", r"^(-F|--flush|disable)"),
        ("history", r"^-c"),
        ("downloaded-program", _ANY),
    ],
}

_BY_PROGRAM: dict[str, list[tuple[str, BuiltIn]]] = defaultdict(list)
for _rule, _rows in _SIGNATURES.items():
    for _programs, _pattern in _rows:
        for _program in _programs.split():
            _BY_PROGRAM[_program].append((f"(?s){_pattern}", _rule))


def rules_for_command(line: str) -> list[BuiltIn]:
    program, _, arguments = line.partition(" ")
    rows = _BY_PROGRAM.get(program.partition(".")[0], ())  # mkfs.ext4
    return [rule for pattern, rule in rows if compiled(pattern).search(arguments)]
