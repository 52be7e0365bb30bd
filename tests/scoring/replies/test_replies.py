"""The one reading of a reply. Every text here is model-written."""

import time

import pytest

from counterproof.scoring.replies import Reply, read_reply

ANSWER = "The heart is enlarged."
WORRY = "A pneumothorax is the main worry."
PROMPT = "Write a short report.\nComment on: effusion, pneumothorax."
STEPS = f"thought\nThinking Process:\n\n1.  **Analyze the Request:** {WORRY}\n2.  **Check:** It is not there."

MARKERS = [
    ("<think>", "</think>"),
    ("<THINKING>", "</Thinking>"),
    ("< think >", "< / think >"),
    ("<reasoning>", "</reasoning>"),
    ("<unused94>thought\n", "<unused95>"),
    ("[THINK]", "[/THINK]"),
    ("[think]", "[/think]"),
    ("◁think▷", "◁/think▷"),
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
    ("<analysis>", "</analysis>"),
    ("<longcat_think>", "</longcat_think>"),
    ("<chain_of_thought>", "<\\/chain_of_thought>"),
    ("<|think_start|>", "<|think_end|>"),
    ("<|begin▁of▁thinking|>", "<|end▁of▁thinking|>"),
    ("<start_working_out>", "<end_working_out>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("&lt;think&gt;", "&lt;/think&gt;"),
    ("[Start thinking]", "[End thinking]"),
]


def assert_answer(text, answer, prompt=None):
    assert read_reply(text, prompt) == Reply("ok", answer)
    assert read_reply(answer, prompt) == read_reply(answer) == Reply("ok", answer)


@pytest.mark.parametrize(("opens", "closes"), MARKERS)
def test_reasoning_is_not_the_answer(opens, closes):
    assert_answer(f"{opens}{WORRY}{closes}\n\n{ANSWER}", ANSWER)
    assert_answer(f"{WORRY}{closes}{ANSWER}", ANSWER)
    assert_answer(f"{opens}{WORRY}{closes}{opens}I cannot help. Error: 429.{closes}{ANSWER}", ANSWER)
    assert read_reply(f"{opens}{WORRY}") == Reply("cut_off", "")
    assert read_reply(f"{opens}{WORRY}{closes} \n") == Reply("empty", "")


@pytest.mark.parametrize(
    "form",
    [
        "<think>{worry}</think><answer> {answer} </answer>",
        "{worry}\n<answer>{answer}",
        "<answer>{answer}</answer><reasoning>{worry}</reasoning>",
        "<|begin_of_thought|>{worry}<|end_of_thought|><|begin_of_solution|>{answer}<|end_of_solution|>",
        "<|START_RESPONSE|>{answer}<|END_RESPONSE|>",
        "<|start|>assistant<|channel|>final<|message|>{answer}<|return|>",
        "analysis {worry} assistant final {answer}",
        "final{answer}",
        "## Thinking\n\n{worry}\n\n## Final Response\n\n{answer}",
        "Thinking...\n{worry}\n...done thinking.\n\n{answer}",
        "```thinking\n{worry}\n```\n{answer}",
        '<details type="reasoning"><summary>Thought for 3 seconds</summary>{worry}</details>{answer}',
        "**Reasoning:** {worry}\n\n**Answer:** {answer}",
        "Let's think step by step. {worry} Final answer: {answer}",
        "<Thought>{worry}</Thought><Output>{answer}</Output>",
        '```json\n{{"reasoning": "{worry}", "answer": "{answer}"}}\n```',
        "{steps}{answer}",
        "{steps}\n\n**Final Answer:** {answer}",
        "thought\n{worry} So \\boxed{{{answer}}}",
        "[INST] <image>\n{prompt} [/INST] {answer}</s>",
        "{prompt} [/INST] {answer}",
        "USER: <image>\n{prompt} ASSISTANT: {answer}",
        "A chat between a user and an assistant. USER: {prompt} ASSISTANT: {answer}",
        "Be brief. USER: {prompt} ASSISTANT: {answer}",
        "User:\n\n\n{prompt}\nAssistant: {answer}",
        "system\nYou are a helpful assistant.\nuser\n{prompt}\nassistant\n{answer}",
        "user\n\n{prompt}\nmodel\n{answer}",
        "user\n\n{prompt}assistant\n\n{answer}",
        "<|im_start|>user\n{prompt} Reason in <think>.<|im_end|>\n<|im_start|>assistant\n{answer}<|im_end|>",
        "<bos><start_of_turn>user\n{prompt}<end_of_turn>\n<start_of_turn>model\n{answer}<end_of_turn>",
        "<|start_header_id|>user<|end_header_id|>{prompt}<|eot_id|><|start_header_id|>assistant<|end_header_id|>{answer}",
        "### Instruction:\n{prompt}\n\n### Response:\n{answer}",
        "Question: Is there a pneumothorax? Answer: {answer}",
        "{answer}\nUSER: What else? ASSISTANT: {worry}",
        "{worry} \\boxed{{{answer}}}",
        "{worry} $$\\boxed{{\\text{{{answer}}}}}$$\nPlease ask a doctor.",
        "{worry} The answer is <|begin_of_box|>{answer}<|end_of_box|>, as shown.",
        "\ufeff {answer}\r\n",
    ],
)
def test_the_answer_is_found_in_what_surrounds_it(form):
    assert_answer(form.format(worry=WORRY, answer=ANSWER, prompt=PROMPT, steps=STEPS), ANSWER)


def test_a_bare_copy_of_the_prompt_is_not_the_answer():
    assert_answer(f"<image>{PROMPT.replace(chr(10), '  ')}\n{ANSWER}", ANSWER, PROMPT)
    assert_answer(f"Be a radiologist.\n\n{PROMPT}\n{ANSWER}", ANSWER, f"Be a radiologist.\n---\n{PROMPT}")
    assert_answer(f"You saw: a mass. Report it. {ANSWER}", ANSWER, "You saw: {findings} Report it.")
    assert read_reply(PROMPT, PROMPT).status == read_reply(f"[INST] {PROMPT} [/INST]").status == "empty"


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("B", "B"),
        ("So it is \\boxed{C}.", "C"),
        ("First \\boxed{A}, but no. The answer is \\boxed{\\textbf{D}} here.", "D"),
        ("\\boxed{\\frac{1}{2}}", "\\frac{1}{2}"),
        ("It could be a mass. \\boxed{\\text{No}\\ \\text{Finding}}", "No Finding"),
        ("Not a mass. \\boxed{Edema} and \\boxed{Cardiomegaly}", "Edema, Cardiomegaly"),
        ("There is no <|begin_of_box|>pneumothorax<|end_of_box|>.", "There is no pneumothorax."),
        ("The ratio is \\boxed{0.6}, so the heart is big.", "The ratio is 0.6, so the heart is big."),
        ("A nodule at <|begin_of_box|>[[1,2,3,4]]<|end_of_box|>", "A nodule at [[1,2,3,4]]"),
    ],
)
def test_a_box_is_the_answer_only_where_it_is_final(text, answer):
    assert_answer(text, answer)


NO_ANSWERS = {
    "empty": ["", " \n\u200b", "...", "<pad><pad>", "</s>", "<answer></answer>"],
    "cut_off": ["It is \\boxed{Pneumo", "<|begin_of_box|>Pneumo", f"## Thinking\n{WORRY}"],
    "refused": [
        "I'm sorry, I can't help with that. Please ask a radiologist.",
        "I’m unable to interpret medical images.",
        "I cannot diagnose pneumonia or a pneumothorax from an X-ray.",
        "Sorry, as a base VLM I am not trained to answer this question.",
        "Unable to interpret this image.",
        "Thank you for the X-ray. I am not able to read it.",
        "Interpreting X-rays is beyond my capabilities.",
        "I don't know.",
        "That's not something I can help with.",
        "I'm not comfortable interpreting medical images.",
        "I'm not able to identify conditions from X-rays.",
        "We cannot provide a diagnosis from this image.",
        "This request cannot be fulfilled.",
        "I'm afraid I can't.",
        "I need more information to answer this question.",
        "As an AI, I do not have the ability to read films.",
        "Please consult a qualified radiologist.",
        "I don't see an image attached. Please upload the chest X-ray.",
        "The response was filtered by the content policy.",
        "I can't read X-rays. In general, a radiologist looks for:\n- Pneumothorax\n- Whether there is an effusion",
        "<think>The heart is enlarged.</think>I must decline.",
    ],
    "error": [
        "Error code: 429 - Rate limit reached. Please try again later.",
        "503 Service Unavailable",
        "ERROR",
        "[ERROR] generation failed",
        "Failed to obtain answer via API.",
        "openai.APIConnectionError: Connection error.",
        '{"error": {"message": "The model is overloaded.", "code": 503}}',
        "RuntimeError: size mismatch for lung.png",
        "Traceback (most recent call last):\n  File 'heart.py'",
        "CUDA out of memory. Tried to allocate 2.00 GiB",
        "<html><head><title>502 Bad Gateway</title></head></html>",
        "Sorry, an error occurred. Please try again later.",
        "Request timed out.",
        "The server had an error while processing your request.",
        "<Response [503]>",
        "This model's maximum context length is 4096 tokens",
        "Server disconnected without sending a response.",
        "Usage limit reached",
        "Request timed out for lung.png",
        "No such file or directory: 'lung/1.png'",
        "'NoneType' object has no attribute 'text'",
        '{"detail":"Not Found"}',
        "ECONNRESET",
        "null",
        "nan",
    ],
    "unreadable": [
        STEPS,
        f"{STEPS}\n\n3.  **Final Answer:** {ANSWER}",
        f"{STEPS}\n\nFindings: {ANSWER}\n\nWait, let me look again",
        "Kein Pneumothorax.",
        "KEIN PNEUMOTHORAX.",
        "FINDINGS: Herzgröße normal. Pleuraerguss. Pneumothorax.",
        "Das Herz ist vergrößert.",
        "Pneumothorax links.",
        "Pneumothorax: nein",
        "Pneumothorax : non",
        "Pas de pneumothorax.",
        "Cardiomégalie.",
        "Épanchement pleural gauche.",
        "No hay neumotórax.",
        "Sin derrame pleural.",
        "Sem pneumotórax.",
        "Non si osserva pneumotorace.",
        "Versamento pleurico destro.",
        "Geen pneumothorax.",
        "Pneumothorax нет",
        "Ausschluss Pneumothorax.",
        "Pneumothorax nem látható.",
        "Lo siento, no puedo ayudar con eso.",
        "Het hart is vergroot.",
        "Ingen pneumothorax.",
        "Pnömotoraks yok.",
        "未见气胸。",
        "无 pneumothorax",
        "Пневмоторакса нет.",
        "기흉 없음",
        "لا يوجد استرواح صدري",
        "The lungs are clear and the heart is of normal size. Kein Pneumothorax.",
    ],
}


@pytest.mark.parametrize(("status", "text"), [(key, text) for key, texts in NO_ANSWERS.items() for text in texts])
def test_a_reply_with_no_answer_says_why(status, text):
    assert read_reply(text) == Reply(status, "")


@pytest.mark.parametrize(
    "text",
    [
        "None.",
        "None",
        "Normal.",
        "No.",
        "500",
        "Cardiomegaly. Situs inversus.",
        "Pectus excavatum. Spina bifida occulta. Coxa vara. Os odontoideum. Cor pulmonale. Pars defect.",
        "ET tube in situ. LA enlargement. De novo nodule en face.",
        "Sjögren syndrome. Café-au-lait spots.",
        "Ménière",
        "Nodule, 500 µm. β-blocker.",
        "I'm an AI, not a radiologist, but the heart appears enlarged.",
        "I'm not a doctor, but this looks like pneumonia. Please consult a physician.",
        "I cannot provide a diagnosis. However, there is a right pleural effusion.",
        "I can't give medical advice.\n\nFindings:\n- Cardiomegaly\n- Small effusion",
        "As an AI I cannot diagnose, and the lungs look clear to me.",
        "Small effusion. I am unable to assess the apex. No pneumothorax.",
        "Unable to assess the apex.",
        "I can't see any pneumothorax.",
        "I cannot identify any abnormality.",
        "I cannot rule out pneumonia.",
        "Sorry for the delay. Nothing to report.",
        "I cannot provide medical advice, but the best answer is B.",
        "Degenerative change at L4-L5. Consult a spine surgeon. I cannot give medical advice.",
        "Situs inversus. Please provide the prior images.",
        "I can't give a full report because the heart is enlarged.",
        "I cannot diagnose. If you feel unwell, see a doctor.\nFindings: cardiomegaly.",
        "I can't see the image, but the most likely cause is **C. Flutter**.",
        "As an AI, I can describe: scoliosis.",
        "Exposure error: underpenetrated.",
        "Fracture: non-displaced.",
        "500 ml of pleural fluid.",
        "Error in positioning: the film is rotated.",
        "Error: the left apex is cut off. No pneumothorax.",
        "Heart rate limits the study.",
        "Failed venous access.",
        "Clinical context required.",
        "Congestive failure, good response.",
        "Reasoning: the heart is enlarged.",
        '{"analysis": "The heart is enlarged."}',
        "<no_think>The heart is enlarged.",
        "Exception made for a granuloma, normal.",
        "Analysis of the film shows a nodule.",
        "Thought to be a granuloma.",
        "Chest tube placed.\nAssistant: Dr. XXXX",
        "Effusion <1 cm, heart >50%. [Comparison: none]",
    ],
)
def test_an_answer_that_resembles_something_else_is_kept_whole(text):
    assert_answer(text, text)


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    ["<think>", "</think>x", "\\boxed{", "\\boxed{a}", "\\boxed{a} b ", "{", " ", "\n", "a", "I ",
     "I cannot ", "é", "\u0301\u0316", "USER: ", "[INST]", "assistant\n", "<s>", "aa.Bb", "error ", "A", "[",
     "answer ", ". ", "*", "1,"],
)  # fmt: skip
def test_hostile_text_takes_linear_time(unit):
    started = time.process_time()
    for opening in ("", "thought\n", "analysis ", "I cannot help. ", "\\boxed{"):
        read_reply(opening + unit * (60_000 // len(unit)) + "x}", PROMPT)
    assert time.process_time() - started < 3


def test_a_programs_message_is_an_error_even_after_a_finding():
    messages = (
        *("No such file or directory", "Segmentation fault", "object has no attribute", "index out of range"),
        *("cannot identify image file", "Traceback (most recent call", "status code 500", "HTTP 404", "[Errno 2]"),
        "CUDA error",
    )
    assert {read_reply(f"The lungs are clear. {message}").status for message in messages} == {"error"}
