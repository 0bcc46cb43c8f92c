"""The vendors' libraries and the SocketCAN socket, faked beneath python-can's own classes.

Each takes a `Cell`, and puts itself in place with `monkeypatch`. Calls that block pass the cell's time.
"""

import errno
import socket
import struct
from types import SimpleNamespace

import can
from can.interfaces.kvaser import canlib as kvaser
from can.interfaces.kvaser import constants as kv
from can.interfaces.pcan import basic, pcan
from can.interfaces.socketcan import constants as linux
from can.interfaces.socketcan import socketcan
from can.interfaces.vector import canlib as vector
from can.interfaces.vector import xldefine as xl
from can.interfaces.vector.exceptions import VectorOperationError


def ignore(*arguments):
    return 0


def message(identifier, data, fd=False, switch=False):
    return can.Message(0, identifier, False, data=bytes(data), is_fd=bool(fd), bitrate_switch=bool(switch))


class Kvaser:
    """Stamps in 32 bits of 10 µs. A write is queued, and goes out even if the wait for it times out."""

    def __init__(self, cell, monkeypatch):
        self.cell = cell
        unused = (
            "canGetNumberOfChannels kvReadTimer canSetAcceptanceFilter canBusOff canClose canGetErrorText"
        )
        for name in [*unused.split(), *(name for name in dir(self) if name.startswith("can"))]:
            monkeypatch.setattr(kvaser, name, getattr(self, name, ignore), raising=False)

    def canOpenChannel(self, channel, flags):
        return 1

    def canIoCtlInit(self, handle, function, value, size):
        if function == kv.canIOCTL_SET_LOCAL_TXECHO:
            self.cell.hands_back = self.cell.hears_local = bool(value._obj.value)

    def canSetBusParams(self, handle, bitrate, *segments):
        presets = {code: rate for rate, code in [*kvaser.BITRATE_OBJS.items(), *kvaser.BITRATE_FD.items()]}
        self.cell.adapter_bitrate = presets.get(bitrate, bitrate)

    def canSetBusParamsC200(self, handle, btr0, btr1):
        self.cell.adapter_bitrate = can.BitTiming.from_registers(16_000_000, btr0, btr1).bitrate

    def canSetBusParamsFd(self, handle, *timing):
        pass

    def canSetBusOutputControl(self, handle, mode):
        self.cell.passive = mode == kv.canDRIVER_SILENT

    def canBusOn(self, handle):
        self.cell.join()

    def canReadWait(self, handle, identifier, data, length, flags, stamp, milliseconds):
        if not self.cell.wait_for_frame(milliseconds / 1000):
            return kv.canERR_NOMSG
        frame = self.cell.received.popleft()
        identifier._obj.value, length._obj.value = frame.arbitration_id, frame.dlc
        data._obj.raw = bytes(frame.data)
        flags._obj.value = frame.is_error_frame * kv.canMSG_ERROR_FRAME | frame.is_fd * kv.canFDMSG_FDF
        stamp._obj.value = round(frame.timestamp * 1e5 - 3e5) % 2**32  # it wraps 3 s into the run
        return kv.canOK

    def canWrite(self, handle, identifier, data, length, flags):
        frame = message(identifier, data._obj, flags & kv.canFDMSG_FDF, flags & kv.canFDMSG_BRS)
        if not self.cell.queue(frame):
            raise kvaser.CANLIBOperationError(self.canWrite, kv.canERR_TXBUFOFL, ())

    def canWriteSync(self, handle, milliseconds):
        if not self.cell.wait(milliseconds / 1000, lambda: not self.cell.unsent):
            raise kvaser.CANLIBOperationError(self.canWriteSync, kv.canERR_TIMEOUT, ())


class Pcan:
    """Stamps from the PC's start. A write returns at once, with an error only if the queue is full."""

    def __init__(self, cell, monkeypatch):
        self.cell = cell
        monkeypatch.setattr(pcan, "PCANBasic", lambda: self)
        monkeypatch.setattr(pcan, "HAS_EVENTS", False)
        monkeypatch.setattr(pcan, "time", cell.clock)

    Uninitialize = ignore

    def GetValue(self, channel, parameter):
        return basic.PCAN_ERROR_OK, b"4.8.0"

    def GetErrorText(self, error, language):
        return basic.PCAN_ERROR_OK, b"The transmit queue is full"

    def SetValue(self, channel, parameter, value):
        if parameter is basic.PCAN_LISTEN_ONLY:
            self.cell.passive = value == basic.PCAN_PARAMETER_ON
        if parameter is basic.PCAN_ALLOW_ECHO_FRAMES:
            self.cell.hands_back = True
        return basic.PCAN_ERROR_OK

    def Initialize(self, channel, registers, *hardware):
        timing = can.BitTiming.from_registers(8_000_000, *divmod(registers.value, 256))
        self.cell.adapter_bitrate = timing.bitrate
        self.cell.join()
        return basic.PCAN_ERROR_OK

    def InitializeFD(self, channel, text):
        keys = {key: int(value) for key, value in (pair.split("=") for pair in text.decode().split(", "))}
        self.cell.adapter_bitrate = can.BitTimingFd(**keys, strict=False).nom_bitrate
        self.cell.join()
        return basic.PCAN_ERROR_OK

    def Read(self, channel):
        result, frame, micros = self.ReadFD(channel)
        if result != basic.PCAN_ERROR_OK:
            return result, None, None
        classic = basic.TPCANMsg(frame.ID, frame.MSGTYPE, frame.DLC, tuple(frame.DATA[:8]))
        return result, classic, basic.TPCANTimestamp(micros.value // 1000, 0, micros.value % 1000)

    def ReadFD(self, channel):
        if not self.cell.received:
            return basic.PCAN_ERROR_QRCVEMPTY, None, None
        frame = self.cell.received.popleft()
        kind = frame.is_error_frame * basic.PCAN_MESSAGE_ERRFRAME.value
        kind |= frame.is_fd * basic.PCAN_MESSAGE_FD.value | (not frame.is_rx) * basic.PCAN_MESSAGE_ECHO.value
        read = basic.TPCANMsgFD(frame.arbitration_id, kind, can.util.len2dlc(frame.dlc), tuple(frame.data))
        return basic.PCAN_ERROR_OK, read, basic.TPCANTimestampFD(round((86_400 + frame.timestamp) * 1e6))

    def Write(self, channel, sent):
        return self._queue(message(sent.ID, sent.DATA[: sent.LEN]))

    def WriteFD(self, channel, sent):
        flags = (sent.MSGTYPE & flag.value for flag in (basic.PCAN_MESSAGE_FD, basic.PCAN_MESSAGE_BRS))
        return self._queue(message(sent.ID, sent.DATA[: can.util.dlc2len(sent.DLC)], *flags))

    def _queue(self, frame):
        return basic.PCAN_ERROR_OK if self.cell.queue(frame) else basic.PCAN_ERROR_QXMTFULL


class Vector:
    """Stamps in nanoseconds from the opening. In CAN FD, error frames are events of another kind."""

    def __init__(self, cell, monkeypatch):
        self.cell = cell
        monkeypatch.setattr(vector, "xldriver", self)
        monkeypatch.setattr(vector, "os", SimpleNamespace(name="nt"))
        monkeypatch.setattr(vector, "time", cell.clock)
        monkeypatch.setattr(vector, "HAS_EVENTS", True)
        monkeypatch.setattr(vector, "WaitForSingleObject", lambda _, ms: cell.wait_for_frame(ms / 1000))
        self.data_bitrate = 0

    def __getattr__(self, name):
        return ignore

    def xlGetDriverConfig(self, config):
        config.channelCount = 1
        parameters = config.channel[0].busParams
        parameters.busType = xl.XL_BusTypes.XL_BUS_TYPE_CAN
        parameters.data.canFD.arbitrationBitRate = self.cell.adapter_bitrate
        parameters.data.canFD.dataBitRate = self.data_bitrate
        for phase in ("Abr", "Dbr"):
            setattr(parameters.data.canFD, f"tseg1{phase}", 6)
            setattr(parameters.data.canFD, f"tseg2{phase}", 3)

    def xlOpenPort(self, *arguments):
        self.cell.passive = False

    def xlCanSetChannelBitrate(self, port, mask, bitrate):
        self.cell.adapter_bitrate = bitrate

    def xlCanFdSetConfiguration(self, port, mask, timing):
        self.cell.adapter_bitrate, self.data_bitrate = timing.arbitrationBitRate, timing.dataBitRate

    def xlCanSetChannelOutput(self, port, mask, mode):
        self.cell.passive = mode == xl.XL_OutputMode.XL_OUTPUT_MODE_SILENT

    def xlCanSetChannelMode(self, port, mask, receipts, requests):
        self.cell.hands_back = bool(receipts)

    def xlActivateChannel(self, *arguments):
        self.cell.join()

    def _next(self, event):
        if not self.cell.received:
            raise VectorOperationError(xl.XL_Status.XL_ERR_QUEUE_IS_EMPTY, "empty", "xlReceive")
        frame = self.cell.received.popleft()
        event.timeStamp = round((10 + frame.timestamp) * 1e9)
        return frame

    def xlReceive(self, port, count, event):
        frame, flags, read = self._next(event), xl.XL_MessageFlags, event.tagData.msg
        event.tag = xl.XL_EventTags.XL_RECEIVE_MSG
        read.id, read.dlc, read.data = frame.arbitration_id, frame.dlc, tuple(frame.data)
        read.flags = frame.is_error_frame * flags.XL_CAN_MSG_FLAG_ERROR_FRAME
        read.flags |= (not frame.is_rx) * flags.XL_CAN_MSG_FLAG_TX_COMPLETED

    def xlCanReceive(self, port, event):
        frame, tags, read = self._next(event), xl.XL_CANFD_RX_EventTags, event.tagData.canRxOkMsg
        event.tag = tags.XL_CAN_EV_TAG_RX_OK if frame.is_rx else tags.XL_CAN_EV_TAG_TX_OK
        if frame.is_error_frame:
            event.tag = tags.XL_CAN_EV_TAG_RX_ERROR
        read.canId, read.dlc, read.data = frame.arbitration_id, can.util.len2dlc(frame.dlc), tuple(frame.data)
        read.msgFlags = frame.is_fd * xl.XL_CANFD_RX_MessageFlags.XL_CAN_RXMSG_FLAG_EDL

    def xlCanTransmit(self, port, mask, count, events):
        sent = events[0].tagData.msg
        self._queue(message(sent.id, sent.data[: sent.dlc]))

    def xlCanTransmitEx(self, port, mask, count, done, events):
        sent, flags = events[0].tagData.canMsg, xl.XL_CANFD_TX_MessageFlags
        fd, switch = (sent.msgFlags & f for f in (flags.XL_CAN_TXMSG_FLAG_EDL, flags.XL_CAN_TXMSG_FLAG_BRS))
        self._queue(message(sent.canId, sent.data[: can.util.dlc2len(sent.dlc)], fd, switch))

    def _queue(self, frame):
        if not self.cell.queue(frame):
            raise VectorOperationError(xl.XL_Status.XL_ERR_QUEUE_IS_FULL, "full", "xlCanTransmit")


class SocketCan:
    """Stamps with the wall clock. The operating system has set the bit rate."""

    def __init__(self, cell, monkeypatch):
        self.cell = cell
        monkeypatch.setattr(socketcan, "create_socket", lambda: self)
        monkeypatch.setattr(socketcan, "select", self)
        monkeypatch.setattr(socketcan, "time", cell.clock)

    close = ignore

    def setsockopt(self, level, option, value):
        if (level, option) == (linux.SOL_CAN_RAW, linux.CAN_RAW_RECV_OWN_MSGS):
            self.cell.hands_back = bool(value)

    def bind(self, address):
        self.cell.join()

    def select(self, readers, writers, others, seconds):
        return (readers if readers and self.cell.wait_for_frame(seconds) else []), writers, []

    def recvmsg(self, *sizes):
        frame = self.cell.received.popleft()
        stamp = struct.pack("@ll", *divmod(round((self.cell.EPOCH + frame.timestamp) * 1e9), 10**9))
        flags = 0 if frame.is_rx else socket.MSG_DONTROUTE
        return (
            socketcan.build_can_frame(frame),
            [(socket.SOL_SOCKET, linux.SO_TIMESTAMPNS, stamp)],
            flags,
            None,
        )

    def send(self, raw):
        identifier, _, flags, data = socketcan.dissect_can_frame(raw)
        if not self.cell.queue(message(identifier, data, len(raw) > 16, flags & linux.CANFD_BRS)):
            raise OSError(errno.ENOBUFS, "No buffer space available")
        return len(raw)


DRIVERS = {"kvaser": Kvaser, "pcan": Pcan, "vector": Vector, "socketcan": SocketCan}
