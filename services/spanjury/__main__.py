from spanjury.cli import app

app(prog_name="spanjury")
