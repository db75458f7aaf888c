"""Checks a password with libpam.

PyPI's bindings cannot pass PAM_DISALLOW_NULL_AUTHTOK. Without it, a stack with `nullok`, as Debian
ships, admits an account that has no password whatever is typed.
"""

import ctypes
import os
from ctypes import CFUNCTYPE, POINTER, Structure, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from typing import Any

_SUCCESS, _CONVERSATION_ERROR = 0, 19
_USER, _REMOTE_HOST, _FAIL_DELAY = 2, 4, 10
_PROMPT_ECHO_OFF, _PROMPT_ECHO_ON = 1, 2
_SILENT_WITH_NO_EMPTY_PASSWORD = 0x8000 | 0x0001


class _Message(Structure):
    _fields_ = (("style", c_int), ("text", c_char_p))


class _Response(Structure):
    _fields_ = (("text", c_void_p), ("code", c_int))


_Converse = CFUNCTYPE(c_int, c_int, POINTER(POINTER(_Message)), POINTER(c_void_p), c_void_p)
# The caller waits after a failure, so that no thread has to.
_NO_DELAY = CFUNCTYPE(None, c_int, c_uint, c_void_p)(lambda *_: None)


class _Conversation(Structure):
    _fields_ = (("converse", _Converse), ("data", c_void_p))


class Pam:
    """`service` is a name in /etc/pam.d, or the path of such a file. Raises OSError."""

    def __init__(self, service: str) -> None:
        self._directory, self._service = os.path.split(os.fsencode(service))
        self._pam, self._libc = ctypes.CDLL("libpam.so.0"), ctypes.CDLL(None)
        self._pam.pam_strerror.restype = c_char_p
        self._libc.calloc.restype = self._libc.strdup.restype = c_void_p

    def authenticate(self, user: str, password: str, address: str) -> str:
        """Returns the account's name as PAM has it, or raises PermissionError. It blocks."""
        pam, handle, name = self._pam, c_void_p(), c_char_p()
        conversation = _Conversation(_Converse(lambda *call: self._answer(password, *call[:3])))
        status = pam.pam_start_confdir(
            self._service,
            user.encode(),
            byref(conversation),
            self._directory or None,
            byref(handle),
        )
        if status != _SUCCESS:
            raise PermissionError(pam.pam_strerror(None, status).decode(errors="replace"))
        try:
            status = (
                pam.pam_set_item(handle, _REMOTE_HOST, address.encode())
                or pam.pam_set_item(handle, _FAIL_DELAY, _NO_DELAY)
                or pam.pam_authenticate(handle, _SILENT_WITH_NO_EMPTY_PASSWORD)
                or pam.pam_acct_mgmt(handle, _SILENT_WITH_NO_EMPTY_PASSWORD)
                or pam.pam_get_item(handle, _USER, byref(name))
            )
            if status != _SUCCESS:
                raise PermissionError(pam.pam_strerror(handle, status).decode(errors="replace"))
            return (name.value or b"").decode(errors="replace")
        finally:
            pam.pam_end(handle, status)

    def _answer(self, password: str, count: int, messages: Any, out: Any) -> int:
        """Gives the password to each hidden prompt. PAM frees the responses."""
        styles = [messages[index].contents.style for index in range(count)]
        if _PROMPT_ECHO_ON in styles:
            return _CONVERSATION_ERROR
        out[0] = self._libc.calloc(c_size_t(count), c_size_t(ctypes.sizeof(_Response)))
        responses = ctypes.cast(out[0], POINTER(_Response))
        for index, style in enumerate(styles):
            if style == _PROMPT_ECHO_OFF:
                responses[index].text = self._libc.strdup(password.encode())
        return _SUCCESS
