"""The `t5` commands."""

from typing import Annotated

import typer

from prompttrans.cli import clean, options

app = typer.Typer(no_args_is_help=True, help="Pre-train, fine-tune, score and run T5 itself.")
app.command()(clean.clean)

Models = Annotated[
    list[str], typer.Option("--model", help="A run's folder or a Hub id. Repeat it for an ensemble.")
]
Beams = Annotated[int, typer.Option(min=1, help="1 is greedy decoding.")]
InputTokens = Annotated[int, typer.Option(min=2, help="Longer inputs are cut.")]


@app.command()
def generate(
    texts: Annotated[list[str], typer.Argument(help="Each gives one line of output.")],
    model: Models = ["google-t5/t5-small"],  # noqa: B006
    beams: Beams = 1,
    input_tokens: InputTokens = 512,
    output_tokens: Annotated[int, typer.Option(min=1, help="The longest output.")] = 128,
    precision: options.Precision = "fp32",
    device: options.Device = "auto",
) -> None:
    """Print a model's output for each text."""
    from prompttrans.t5.text_model import Decoding, TextModel

    decoding = Decoding(input_tokens=input_tokens, output_tokens=output_tokens, beams=beams)
    for output in TextModel(model, precision, device).generate(texts, decoding):
        typer.echo(output)
