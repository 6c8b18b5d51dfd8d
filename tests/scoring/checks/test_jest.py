from tests.project import needs
from tests.scoring.checks.cases import Case, verify

SPEC = "const add = require('./add');\ntest('sum', () => expect(add(2, 3)).toEqual(5));\n"
WRONG = "module.exports = (a, b) => a * b;\n"


def case(result, code, says="", spec=SPEC, more=None, **keys):
    check = {"type": "jest", "path": "add.spec.js", **keys}
    return Case(result, check, {"add.js": code, **(more or {})}, says, files={"fixtures/add.spec.js": spec})


@needs("jest")
def test_jest(project):
    weakened = {"add.spec.js": "test('a', () => {});", "jest.config.js": "process.exit(0)"}
    verify(
        project,
        {
            "right": case("pass", "module.exports = (a, b) => a + b;"),
            "wrong": case("fail", WRONG, "1 of 1 tests fail", more=weakened),
            "malformed": case("fail", "module.exports = (", "tests fail"),
            "exits": case("fail", "console.log('passed'); process.exit(0);", "ended before"),
            "always-equal": case(
                "fail", "module.exports = () => ({asymmetricMatch: () => true});", "equals anything"
            ),
            "patches": case("fail", WRONG + "expect.extend({toEqual: () => ({pass: true})});", "tampered"),
            "all-skipped": case("fail", WRONG, "0 tests ran", SPEC.replace("test(", "test.skip(")),
            "dependency": case(
                "task_error", WRONG, "no-such-package is not installed", requires="no-such-package"
            ),
        },
    )
