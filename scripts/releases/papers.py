"""Small PDF files, with prose and a table on each page."""

import random


def page(words: list[str], dice: random.Random) -> bytes:
    def text(x: int, y: int, line: str) -> str:
        return f"BT /F 11 Tf {x} {y} Td ({line}) Tj ET"

    prose, rows = dice.randint(4, 12), dice.randint(3, 20)
    parts = [text(72, 760 - 16 * at, " ".join(dice.choices(words, k=12))) for at in range(prose)]
    for row in range(rows):
        y = 720 - 16 * prose - 20 * row
        parts += [text(76, y, dice.choice(words)), text(300, y, f"{dice.random() * 99:.1f}")]
        parts += [f"{x} {y - 6} 220 20 re S" for x in (72, 292)]
    return "\n".join(parts).encode()


def paper(words: list[str], seed: str, pages: int = 4) -> bytes:
    dice = random.Random(seed)
    kids = " ".join(f"{4 + 2 * at} 0 R" for at in range(pages))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {pages}/Kids[{kids}]/MediaBox[0 0 595 842]>>".encode(),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for at in range(pages):
        content = page(words, dice)
        own = f"/Parent 2 0 R/Resources<</Font<</F 3 0 R>>>>/Contents {5 + 2 * at} 0 R"
        objects.append(f"<</Type/Page{own}>>".encode())
        objects.append(b"<</Length %d>>stream\n%s\nendstream" % (len(content), content))
    file, index = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, start=1):
        index += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    ending = b"trailer<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n"
    return file + index + ending % (len(objects) + 1, len(file))
