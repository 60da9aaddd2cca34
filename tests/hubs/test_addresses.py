import pytest
from hypothesis import given
from hypothesis import strategies as st

from dspark_calc.core.errors import InputError
from dspark_calc.hubs.addresses import ModelAddress, read_address

HF, MS, ID = "huggingface", "modelscope", "Qwen/Qwen3.5-4B"
PASTED = {
    f' "{ID}/"\n': (HF, ID),
    "gpt2": (HF, "gpt2"),
    "huggingface.co/gpt2/tree/v1": (HF, "gpt2", "v1"),
    f"{ID}@v1.0": (HF, ID, "v1.0"),
    f"{ID}@refs/pr/3": (HF, ID, "refs/pr/3"),
    f"{ID}/draft": (HF, ID, None, "draft"),
    f"https://huggingface.co/{ID}?library=transformers#usage": (HF, ID),
    f"HTTPS://HF.CO/{ID}/discussions/4": (HF, ID),
    f"https://huggingface.co/{ID}/blob/main/config.json": (HF, ID, None, "config.json"),
    f"https://huggingface.co/{ID}/resolve/refs%2Fpr%2F3/a/config.json?download=1": (
        HF,
        ID,
        "refs/pr/3",
        "a/config.json",
    ),
    f"https://huggingface.co/{ID}/commit/abc123": (HF, ID, "abc123"),
    f"https://hf-mirror.com/{ID}/tree/main": (HF, ID),
    f"https://me:secret@huggingface.co/{ID}.git": (HF, ID),
    f"git@hf.co:{ID}": (HF, ID),
    f"hf://{ID}@dev/config.json": (HF, ID, "dev", "config.json"),
    f"https://modelscope.cn/models/{ID}/summary": (MS, ID),
    f"https://www.modelscope.cn/{ID}.git": (MS, ID),
    f"modelscope.cn/models/{ID}/file/view/v2/config.json?status=1": (MS, ID, "v2", "config.json"),
    f"https://modelscope.cn/api/v1/models/{ID}/repo?Revision=v2&FilePath=config.json": (MS, ID, "v2", "config.json"),
    f"https://www.modelscope.ai/models/{ID}/files": ("modelscope_ai", ID),
}


@pytest.mark.parametrize(("pasted", "expected"), PASTED.items())
def test_pasted_addresses(pasted, expected):
    address = read_address(pasted)
    assert address == ModelAddress(*expected)
    assert read_address(address.text, address.hub) == address


def test_the_host_overrides_the_chosen_hub():
    assert read_address(ID, "ModelScope").hub == MS
    assert read_address(f"https://huggingface.co/{ID}", MS).hub == HF


@pytest.mark.parametrize(
    ("pasted", "cause"),
    [
        (" ", "Enter a model's id"),
        ("Qwen 3 8B", "not a model id"),
        ("/data/models/qwen", "not a model id"),
        (f"{ID}@main/../../other", "not a model id"),
        ("https://huggingface.co/", "not a model id"),
        ("https://huggingface.co/datasets/a/b", "under datasets/"),
        ("https://huggingface.co.example.org/a/b", "not Hugging Face or ModelScope"),
    ],
)
def test_refusals_name_the_cause(pasted, cause):
    with pytest.raises(InputError, match=cause):
        read_address(pasted)


def test_addresses_of_files():
    assert (
        read_address(f"{ID}@refs/pr/3/draft").file_url("config.json", {})
        == f"https://huggingface.co/{ID}/resolve/refs%2Fpr%2F3/draft/config.json"
    )
    assert (
        read_address(ID, MS).file_url("a b.safetensors", {MS: "https://mirror.example/"})
        == f"https://mirror.example/models/{ID}/resolve/master/a%20b.safetensors"
    )


PARTS = st.sampled_from(
    ["https://", "hf.co", "modelscope.cn", "/", "/", "a", "b", "@", "tree", "..", "%2F", "?", "refs"]
)


@given(st.lists(PARTS | st.text(max_size=3), max_size=12).map("".join))
def test_any_text_is_refused_or_stays_on_its_hub(text):
    try:
        address = read_address(text)
    except InputError:
        return
    url = address.file_url("config.json", {address.hub: "https://hub"})
    assert url.startswith("https://hub/")
    assert "/../" not in url
