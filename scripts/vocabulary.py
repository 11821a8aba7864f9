#!/usr/bin/env python3
"""Counts words in published packages, and writes the three lists that masking vouches by.

A word counts once for each package or API that uses it, so no one project's jargon gets in. Only
the counts are used. The names of people and places come from Faker's locales, and are left out.

    scripts/vocabulary.py FOLDER    # downloads about 500 MB there, and needs pip and npm
"""

import errno
import gzip
import http
import importlib
import pkgutil
import re
import signal
import subprocess
import sys
import tarfile
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from common import REPO

LISTS = REPO / "proxy/observe/src/mask/vocabulary"
PYPI = """aiohttp alembic anthropic anyio apsw asyncpg atlassian-python-api azure-core
azure-identity botocore celery click cryptography django djangorestframework docker duckdb
elasticsearch fastapi fastmcp-slim flask gitpython google-api-python-client google-auth graphql-core
grpcio httpcore httpx jinja2 jira jsonschema kafka-python kubernetes lxml marshmallow matplotlib mcp
msal mysql-connector-python numpy oauthlib openai openpyxl pandas paramiko pglast pillow pip
playwright protobuf psycopg psycopg-binary pydantic pydantic-core pygit2 pygithub pyjwt pymongo
pymupdf pypdf pytest python-gitlab pyyaml redis requests scrapy selenium slack-sdk
snowflake-connector-python sqlalchemy sqlglot starlette stripe tornado twilio urllib3 uv uvicorn
werkzeug"""
NPM = """@duffel/api @electric-sql/pglite @linear/sdk @modelcontextprotocol/sdk @notionhq/client
@octokit/openapi-types @shopify/shopify-api @slack/web-api @supabase/auth-js ajv axios express
graphql joi mongoose mysql2 npm pg plaid puppeteer-core sequelize square typescript undici ws
xero-node yup zod"""
# These two describe hundreds of APIs, each in a folder or a file of its own.
API = re.compile(r"botocore/data/([\w-]+)/|discovery_cache/documents/(\w+)\.")

SENTENCE = re.compile(rb"[A-Za-z][ -~]{15,300}")
TROUBLE = re.compile(
    r"(?i)\b(error|invalid|cannot|can't|failed|unable|not|no|must|unknown|expected|missing|too)\b"
)
QUOTED = re.compile(r"""["`']([A-Za-z%{][^"`]* [^"`]* [^"`]*)["`']""")
# With no capital, or an abbreviation. Any other word may be a name.
PROSE = re.compile(r"(?<= )(?:[a-z]{2,}|[A-Z]{3,5})(?=[ ,.])")
PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

COMMONEST = 1500
MIN_SOURCES = 4
MIN_SOURCES_FOR_NAME = 25
MIN_SOURCES_FOR_TECHNICAL = 40
TWO_LETTERS = """am an as at be by ca db do fd fn fs gb go id if in io ip is it js kb mb md ms my
no of ok on op or os pg py re so to ts ui up us we ws"""
# In capitals and in the middle of a sentence, these are most often part of an address.
PLACES = """alley avenue bay beach bridge center centre circle city corner court east falls fort
garden grove hall harbor hill house island lake lane mount north park place plaza port river road
route south spring springs square station street terrace valley view village way west"""
# Codes, products and protocols that errors name, and that too few of the packages do.
TERMS = """aiohttp anyio asyncio axios bunx chromium crm deno docker domcontentloaded duckdb eai
enotfound esm etc fastapi fastmcp firefox getaddrinfo github gitlab goto graphql gunicorn httpcore
httpx jira jsonrpc kubernetes mcp modelcontextprotocol mongodb mysql nginx notion npm npx oom opt
pipx playwright pnpm postgres postgresql psycopg puppeteer pydantic pypi redis ripgrep scandir slack
sqlalchemy sqlite sqlstate srv starlette subpattern supabase tmp traceback undici usr uvicorn uvx
sh var venv webkit zod"""


def download(folder: Path) -> None:
    pip = [sys.executable, "-m", "pip", "-q"]
    wheels = ["download", "--no-deps", "--only-binary", ":all:", *PYPI.split()]
    for command in (
        [*pip, *wheels],
        [*pip, "install", "--target", "names", "faker"],
        ["npm", "pack", "--silent", *NPM.split()],
    ):
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def files(archive: Path) -> Iterator[tuple[str, bytes]]:
    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            yield from ((name, wheel.read(name)) for name in wheel.namelist())
    else:
        with tarfile.open(archive) as tar:
            yield from ((it.name, data.read()) for it in tar if (data := tar.extractfile(it)))


def words(texts: Iterable[str]) -> set[str]:
    return {part.lower() for text in texts for part in PART.findall(text) if len(part) > 1}


def count(archives: list[Path]) -> tuple[Counter[str], Counter[str], Counter[str]]:
    """By word: the packages with it in an error, its weight there, and the sources with it."""
    in_errors, weights, anywhere = Counter[str](), Counter[str](), Counter[str]()
    for archive in archives:
        errors, sources = set[str](), dict[str, set[str]]()
        for name, data in files(archive):
            if re.search(r"(?i)locale|licen[cs]e|authors|\.(map|png|ttf|mo)$|\.dist-info/", name):
                continue
            data = gzip.decompress(data) if name.endswith(".gz") else data
            lines = {it.decode() for it in SENTENCE.findall(data) if it.count(b" ") >= 3}
            api, is_binary = API.search(name), b"\0" in data
            if not is_binary:
                prose = words(set(PROSE.findall("\n".join(lines))))
                sources.setdefault(api[0] if api else "", set()).update(prose)
            if not api:
                quoted = lines if is_binary else {q for it in lines for q in QUOTED.findall(it)}
                errors.update(it for it in quoted if TROUBLE.search(it))
        uses = Counter(word for error in errors for word in words([error]))
        in_errors.update(uses.keys())
        weights.update({word: number.bit_length() for word, number in uses.items()})
        for own in sources.values():
            anywhere.update(own)
    return in_errors, weights, anywhere


def names_of_people() -> set[str]:
    people = importlib.import_module("faker.providers.person")
    names = set[str]()
    for locale in pkgutil.iter_modules(people.__path__):
        provider = importlib.import_module(f"{people.__name__}.{locale.name}").Provider
        for key in dir(provider):
            values = getattr(provider, key)
            if re.match("(first|last).*names", key) and isinstance(values, list | tuple | dict):
                names.update(it.lower() for it in values if isinstance(it, str))
    return names


def main() -> None:
    folder = Path(sys.argv[1])
    if not folder.exists():
        folder.mkdir(parents=True)
        download(folder)
    sys.path.append(str(folder / "names"))
    in_errors, weights, anywhere = count([*folder.glob("*.whl"), *folder.glob("*.tgz")])
    names = names_of_people()
    statuses = [it.phrase for it in http.HTTPStatus if it >= 400]
    codes = words([*errno.errorcode.values(), *signal.Signals.__members__, *statuses]) - names

    # Much that is short is a scrap of code, and a name in some language.
    known = {it for it, n in anywhere.items() if n >= (MIN_SOURCES if len(it) > 3 else 15)}
    known = {it for it in known if len(it) > 2} | set(TWO_LETTERS.split())
    usual = {it for it in known if in_errors[it] >= MIN_SOURCES}
    commonest = set(sorted(usual, key=lambda it: (-weights[it], it))[:COMMONEST])
    widespread = {it for it in known if anywhere[it] >= MIN_SOURCES_FOR_TECHNICAL}
    technical = (usual | widespread) - names - set(PLACES.split()) | codes | set(TERMS.split())
    # A name stays a word only if it is a frequent one, such as `page` or `price`.
    ordinary = {it for it in known if it not in names or anywhere[it] >= MIN_SOURCES_FOR_NAME}
    lists = {
        "commonest": commonest,
        "technical": technical,
        "ordinary": (ordinary | commonest) - technical,
    }
    for name, own in lists.items():
        (LISTS / f"{name}.txt").write_text("".join(f"{word}\n" for word in sorted(own)))
        print(name, len(own))


if __name__ == "__main__":
    main()
