from dashboards.files import FOLDER, rendered

for stale in FOLDER.glob("*.json"):
    stale.unlink()
for name, text in rendered().items():
    (FOLDER / name).write_text(text, encoding="utf-8")
