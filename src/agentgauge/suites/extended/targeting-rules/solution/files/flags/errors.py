class ConfigError(Exception):
    pass


class RuleError(ConfigError):
    def __init__(self, owner, column, cause):
        super().__init__(f"{owner}, column {column}: {cause}")
        self.owner = owner
        self.column = column


class UnknownFlag(KeyError):
    pass
