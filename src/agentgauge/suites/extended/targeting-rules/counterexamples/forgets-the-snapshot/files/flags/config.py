from flags.engine import Flag, FlagSet, Rule
from flags.errors import ConfigError
from flags.parser import Parser


def _flag(name, entry, segments):
    if "default" not in entry:
        raise ConfigError(f"{name} has no default")
    if unknown := set(entry) - {"default", "killed", "rules"}:
        raise ConfigError(f"{name} has unknown keys: {sorted(unknown)}")
    rules = [
        Rule(Parser(name, rule["when"], segments).parse() if "when" in rule else None, rule.get("percent"), rule["value"])
        for rule in entry.get("rules", [])
    ]
    return Flag(name, entry["default"], [] if entry.get("killed") else rules)


def load(config):
    segments = config.get("segments", {})
    for name, text in segments.items():
        Parser(name, text, segments, within=[name]).parse()
    return FlagSet([_flag(name, entry, segments) for name, entry in config["flags"].items()])
